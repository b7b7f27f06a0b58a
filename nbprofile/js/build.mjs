// Builds the committed bundles or, with --check, fails if they are stale or too large.
import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";

const MAX_BYTES = 200_000;
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

// Styles go into the widget's shadow root, so they are bundled as text.
const styles = {
  name: "styles",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    });
  },
};

for (const [entry, name, format] of [
  ["widget.ts", "widget.js", "esm"],
  ["page/main.ts", "page.js", "iife"],
]) {
  const { outputFiles } = await build({
    entryPoints: [here(entry)],
    bundle: true,
    minify: true,
    write: false,
    target: "es2022",
    format,
    plugins: [styles],
  });
  const [{ text, contents }] = outputFiles;
  const target = here(`../widget/bundle/${name}`);
  if (contents.length > MAX_BYTES) throw new Error(`${name} is over ${MAX_BYTES} bytes.`);
  if (!process.argv.includes("--check")) await writeFile(target, text);
  else if ((await readFile(target, "utf8")) !== text) {
    throw new Error(`${name} is stale. Run "npm run build" and commit the result.`);
  }
  console.log(`${name}: ${contents.length} bytes`);
}
