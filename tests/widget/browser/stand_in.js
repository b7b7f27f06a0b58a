// A widget model with Colab's habits: late replies, Uint8Array buffers at odd offsets, and no
// buffers with the opening state. `window.kernel` is a real widget in the test's process.

window.makeModel = (name, state, delay) => {
  const listeners = new Map();
  const emit = (event, ...args) => {
    for (const listener of [...(listeners.get(event) ?? [])]) listener(...args);
  };
  const unaligned = (text) =>
    Uint8Array.from(`\0${atob(text)}`, (c) => c.charCodeAt(0)).subarray(1);
  const model = {
    held: null,
    get: (key) => state[key],
    on: (event, listener) =>
      listeners.set(event, (listeners.get(event) ?? new Set()).add(listener)),
    off: (event, listener) => listeners.get(event)?.delete(listener),
    update(changes) {
      Object.assign(state, changes);
      for (const key of Object.keys(changes)) emit(`change:${key}`);
    },
    async send(content) {
      if (model.held) return model.held.push(content);
      const reply = JSON.parse(await window.kernel(name, JSON.stringify(content)));
      setTimeout(() => {
        model.update(reply.changes);
        emit("msg:custom", reply.content, reply.buffers.map(unaligned));
      }, delay);
    },
    release() {
      const held = model.held;
      model.held = null;
      for (const content of held) model.send(content);
    },
  };
  window.models = { ...window.models, [name]: model };
};

window.addView = async (name, source) => {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const el = document.body.appendChild(document.createElement("div"));
  (await import(url)).default.render({ model: window.models[name], el });
};
