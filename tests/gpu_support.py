"""PyTorch-shaped traces of a GPU job, built one launch at a time."""

from json_support import loaded, x

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class Job:
    """Each call takes host time from `now` on. A stream runs its work in order."""

    def __init__(self, markers=True):
        self.events, self.now, self._free, self._markers = [], 1000, {}, markers

    def host(self, name, duration, cat="cpu_op", **args):
        self.events.append(x(name, self.now, duration, cat, **args))
        self.now += duration

    def launch(
        self, kernel, duration, op="aten::op", cost=10, cat="kernel", stream=7, inputs=None, **args
    ):
        number = len(self.events)
        call = "cudaLaunchKernel" if cat == "kernel" else "cudaMemcpyAsync"
        self.events.append(x(call, self.now + cost - 4, 4, "cuda_runtime", correlation=number))
        self.host(op, cost, **inputs or {})
        start = max(self.now, self._free.get(stream, 0))
        self.events.append(x(kernel, start, duration, cat, 0, stream, correlation=number, **args))
        self.events[-1]["args"]["stream"] = stream
        self._free[stream] = start + duration

    @property
    def free_at(self):
        return max(self._free.values(), default=0)

    def wait_for(self, waited, stream, record):
        """Later work on `stream` runs after what `waited` has now."""
        self._free[stream] = max(self._free.get(stream, 0), self._free[waited])
        if record:
            ids = {
                "correlation": len(self.events),
                "wait_on_cuda_event_record_corr_id": len(self.events),
            }
            event = x("Stream Wait Event", self.now, 1, "cuda_sync", 0, stream, **ids)
            event["args"] |= {"stream": stream, "wait_on_stream": waited}
            self.events.append(event)

    def sync(self):
        self.host(
            "cudaStreamSynchronize",
            max(self.free_at, self.now + 1) - self.now,
            "cuda_runtime",
        )

    def layers(self, count=6, duration=500):
        for i in range(count):
            self.launch(f"gemm{i}", duration)

    def steps(self, body, count=6, **header):
        self._run_steps(body, count)
        return loaded(self.events, **header)

    def _run_steps(self, body, count):
        for number in range(count):
            start = self.now
            body(self)
            if self._markers:
                self.events.append(
                    x(f"ProfilerStep#{number + 5}", start, self.now - start, "user_annotation")
                )


def stalling(count=6):
    """In each step the GPU works for 3 ms, and then the host logs for 1 ms."""

    def step(job):
        job.layers()
        job.sync()
        job.host("train.py(9): log", 1000, "python_function")

    return Job().steps(step, count)
