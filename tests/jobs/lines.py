"""Jobs whose lines the watch saw, built so that each line's true time is known."""

from contextlib import contextmanager

from gpu_support import Job
from json_support import loaded, point, x

_WATCH_TID, _PAUSES_TID = 99, 98


class Watched(Job):
    """With `sample_us`, only the first step's lines are exact, and the others' are sampled."""

    def __init__(self, markers=True, sample_us=0):
        super().__init__(markers)
        self._source, self._open, self._stacks, self._sample_us = {}, [], [], sample_us
        self._exact_until = None

    @contextmanager
    def _within(self, entry):
        self._open.append(entry)
        self._stacks.append((self.now, tuple(self._open)))
        yield
        self._open.pop()
        self._stacks.append((self.now, tuple(self._open)))

    def line(self, number, text="work()", function="train"):
        self._source[str(number)] = text
        return self._within(("line", f"fit.py:{number} in {function}"))

    def callee(self, name):
        return self._within(("callee", name))

    def python(self, number, duration_us, text="work()", callee=None, function="train"):
        with self.line(number, text, function):
            if callee is None:
                self.now += duration_us
                return
            with self.callee(callee):
                self.now += duration_us

    def pause(self, category, duration_us, **args):
        self.events.append(x(category, self.now, duration_us, category, tid=_PAUSES_TID, **args))
        self.now += duration_us

    def _seen(self):
        """Each moment at which the stack changes, with the new one."""
        if not self._sample_us:
            return self._stacks
        found = [each for each in self._stacks if each[0] < self._exact_until]
        for time in range(self._exact_until, self.now, self._sample_us):
            stack = [stack for since, stack in self._stacks if since <= time + self._sample_us // 2]
            found.append((time, stack[-1]))
        return [*found, (self.now, ())]

    def _line_events(self):
        seen, opened = dict(self._seen()), []
        for time, stack in seen.items():
            is_exact = self._sample_us and time < self._exact_until
            stack = [("exact_line" if is_exact and c == "line" else c, name) for c, name in stack]
            while [entry for entry, _ in opened] != stack[: len(opened)]:
                (category, name), since = opened.pop()
                is_brief = self._sample_us and since >= self._exact_until
                is_brief = is_brief and time - since <= 2 * self._sample_us
                args = {"sampled_at_us": self._sample_us // 2} if is_brief else {}
                yield x(name, since, time - since, category, tid=_WATCH_TID, **args)
            opened += [(entry, time) for entry in stack[len(opened) :]]

    def steps(self, body, count=6, **facts):
        def step(job):
            body(job)
            self._exact_until = self._exact_until or self.now

        self._run_steps(step, count)
        facts |= {"thread": 1, "source": {"fit.py": self._source}}
        facts |= {"sample_us": self._sample_us or 1000}
        names = [
            point("M", "process_name", 0, args={"name": "python", "recording": facts}),
            point("M", "thread_name", 0, args={"name": "thread 1 (python)"}),
            point("M", "thread_name", 0, tid=_WATCH_TID, args={"name": "Lines of main (1)"}),
        ]
        # Of two events with the same times, the first is the outer.
        return loaded([*names, *self.events, *reversed(list(self._line_events()))])


def model(job):
    """3 ms on the GPU, which line 22 waits for."""
    with job.line(20, "hidden = first(x)"), job.callee("torch: Module.__call__"):
        job.launch("large", 2500, "aten::linear", 30)
    with job.line(21, "loss = second(hidden)"), job.callee("torch: Module.__call__"):
        job.launch("small", 500, "aten::linear", 30)
    with job.line(22, "loss.item()"):
        job.sync()


def beside_model(extra, **options):
    def step(job):
        model(job)
        extra(job)

    return Watched(**options).steps(step)


def without_framework(*lines):
    """Each of `lines` has the arguments of `Watched.python`."""

    def step(job):
        for each in lines:
            job.python(*each)

    return Watched(markers=False).steps(step)
