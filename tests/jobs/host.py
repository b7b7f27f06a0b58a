"""Jobs whose host holds the model up."""

from gpu_support import LOADER, Job
from json_support import dumped, loaded, x
from xspace_support import host, space

import nbprofile

PY = "python_function"
A100 = {"deviceProperties": [{"id": 0, "name": "NVIDIA A100-SXM4-40GB", "totalGlobalMem": 2**35}]}
SAVE = "torch/serialization.py(9): save"


def within(job, name, body, category=PY):
    start = job.now
    job.now += 1
    body()
    job.now += 1
    job.events.append(x(name, start, job.now - start, category))


def training(extra, every=1, count=12):
    """Steps of 3 ms on the GPU, in a function of the user's that also does `extra`."""
    numbers = iter(range(count))

    def body(job):
        job.layers()
        job.host("Optimizer.step#SGD.step", 20, "user_annotation")
        job.sync()
        if next(numbers) % every == every - 1:
            extra(job)

    return Job().steps(lambda job: within(job, "fit.py(1): train_step", lambda: body(job)), count)


def calling(callee, function="on_step_end"):
    """After each step, a function of the user's spends 3 ms in `callee`."""
    frame = f"track.py(5): {function}"
    return training(lambda job: within(job, frame, lambda: job.host(callee, 3000, PY)))


def saving(every=4):
    return training(lambda job: job.host(SAVE, 12_000, PY), every)


def in_a_span():
    events = [x(f"ProfilerStep#{i}", i * 10_000, 10_000, "user_annotation") for i in range(5)]
    events += [x("send_report", i * 10_000, 9_300, "user_annotation") for i in range(5)]
    return loaded(events)


def pause(job):
    """Nothing is recorded for 30 ms."""
    job.layers(1)
    job.now += 30_000
    job.layers(1)
    job.sync()


def pausing(count=6, before_us=None):
    """With `before_us`, the steps have no marks, and the recording begins that much earlier."""
    job = Job(markers=before_us is None)
    if before_us:
        job.host("cudaGetDeviceCount", 1, "cuda_runtime")
        job.now += before_us
    return job.steps(pause, count)


def starting(name="cudaFree", category="cuda_runtime"):
    """One call takes 300 ms before the only pass."""
    job = Job()
    job.host(name, 300_000, category)
    job.layers()
    job.sync()
    return loaded(job.events)


def compiling_once():
    return starting("backend_compile", "")


def in_an_unknown_call():
    """XLA's GPU works for 1 ms of each step, after a call of 2 ms in which no launch is seen."""
    loop, stream = [], []
    for step in range(6):
        at_us = 3000 * step
        loop += [("train", at_us, 3000, {"step_num": step}), ("PjitFunction(f)", at_us, 2010)]
        stream.append(("gemm", at_us + 2005, 990))
    planes = {"/host:CPU": {"python": loop}, "/device:GPU:0": {"Stream #1": stream}}
    return nbprofile.load(space(planes).SerializeToString())


def with_gaps(are_lost=False, has_calls=True):
    """Kernels of 500 µs, launched at once, run 500 µs apart. Or those between them are lost."""
    events = []
    for step in range(6):
        at_us = 10_000 * step
        events.append(x(f"ProfilerStep#{step}", at_us, 10_000, "user_annotation"))
        events.append(x("cudaStreamSynchronize", at_us + 100, 9900, "cuda_runtime"))
        for i in range(20):
            link = {"correlation": 20 * step + i + 1}
            if i % 2:
                events.append(x(f"gemm{i}", at_us + 500 * i, 500, "kernel", 0, 7, **link))
            if i % 2 or are_lost:
                events.append(x("cudaLaunchKernel", at_us + 5 * i, 4, "cuda_runtime", **link))
    return loaded([each for each in events if has_calls or each["cat"] != "cuda_runtime"])


def preprocessing(op_us=3000):
    def step(job):
        job.host("aten::upsample_bilinear2d", 20 * op_us)
        job.layers(30)
        job.sync()

    return Job().steps(step)


def offloading(op_us=3000):
    def step(job):
        job.layers(30)
        job.sync()
        start = job.now
        for name in ["aten::addcdiv_", "aten::addcdiv_", "aten::sqrt"] * 4:
            job.host(name, op_us)
        job.events.append(x("Optimizer.step#AdamW.step", start, job.now - start, "user_annotation"))

    return Job().steps(step)


def between_layers(op_us=3000):
    def step(job):
        for _ in range(30):
            job.host("aten::sort", op_us)
            job.launch("gemm", 500)
        job.sync()

    return Job().steps(step)


def slow_call(name, took_us=60_000):
    def step(job):
        if name.startswith("aten"):
            job.launch("sdpa", 500, op=name, cost=took_us)
        elif name == "cudaLaunchKernel":
            job.launch("loaded_late", 500, cost=took_us)
            call, op, _ = job.events[-3:]
            call |= {"ts": op["ts"] + 1, "dur": op["dur"] - 1}
        else:
            job.host(name, took_us, "cuda_runtime")
        job.layers(30)
        job.sync()

    return Job().steps(step)


def launching(kernels, kernel_us, launch_us):
    def step(job):
        for _ in range(kernels):
            job.launch("gemm", kernel_us, cost=launch_us)

    return Job().steps(step)


def graph_breaks():
    def step(job):
        for i in range(60):
            region = f"Torch-Compiled Region: {i % 3}/0"
            within(job, region, lambda: job.launch("triton_poi", 3, cost=40), "cpu_op")

    return Job().steps(step)


def reading(function="fit.py(6): log_norms", op="aten::item"):
    """Each step reads 40 results, one by one."""

    def reads(job):
        for _ in range(40):
            job.launch("norm", 30, cost=30)
            within(job, op, job.sync, "cpu_op")

    return training(lambda job: within(job, function, lambda: reads(job)))


def sending():
    """Each step makes 40 blocking copies to the device."""

    def copy(job):
        start = job.now
        job.now += 1
        job.launch("Memcpy HtoD (Pageable -> Device)", 1, "aten::to", cat="gpu_memcpy")
        del job.events[-2]
        job.sync()
        job.events.append(x("aten::copy_", start, job.now - start))

    def step(job):
        for _ in range(40):
            job.launch("gemm", 60, cost=40)
            copy(job)

    return Job().steps(step)


def tuning():
    """cuDNN times its algorithms in every second step."""

    def tunes(job):
        job.launch("trial", 6000)
        job.host("cudaEventSynchronize", 6000, "cuda_runtime")

    return training(
        lambda job: within(job, "aten::cudnn_convolution", lambda: tunes(job), "cpu_op"), 2
    )


def loading(workers=False):
    """Each step waits 600 µs for a batch, and computes for 200 µs."""

    def step(job):
        name = LOADER.replace("SingleProcess", "MultiProcessing") if workers else LOADER
        job.host(name, 600, "user_annotation")
        job.host("aten::mm", 200)

    return Job().steps(step)


def tracing(is_new):
    """Each of ten steps traces for 6 ms, and then runs a function, new or not, for 4 ms."""
    events = []
    for step in range(10):
        at_us, number = 10_000 * step, 100 + step * is_new
        events += [
            ("train", at_us, 10_000, {"step_num": step}),
            ("tf.function-graph_building", at_us, 6000),
            (f"EagerLocalExecute: __inference_predict_step_{number}", at_us + 6000, 4000),
            ("model/dense/MatMul:MatMul", at_us + 6001, 3998),
        ]
    return nbprofile.load(host({"python": events}))


def on_the_cpu(**header):
    """Convolutions that only a CPU runs fill each step."""

    def step(job):
        for _ in range(2):
            job.host("aten::mkldnn_convolution", 10_000)

    return Job().steps(step, **header)


def tiny_ops(duration_us=4):
    """On a CPU, a loss goes through 100 samples with three ops for each."""

    def step(job):
        job.host("aten::linear", 400)
        for name in ["aten::select", "aten::sub", "aten::norm"] * 100:
            job.host(name, duration_us)
            job.now += 4

    return Job().steps(step)


def without_device_activity():
    """The ops of a job on a GPU, which return as soon as they have launched their kernels."""

    def step(job):
        for _ in range(20):
            job.host("aten::cudnn_convolution", 40)
            job.host("aten::addmm", 30)

    return Job().steps(step, **A100)


def on_an_untraced_device():
    """Each step hands over work for 1 ms, and waits 9 ms for its loss."""

    def step(job):
        for name in ["aten::linear", "aten::relu", "aten::add", "aten::mul", "aten::sum"] * 4:
            job.host(name, 50)
        job.host("aten::_local_scalar_dense", 9000)

    return Job().steps(step)


def recorded_by_nbprofile(job, folder):
    """The events of a job, beside the span file that every recording leaves."""
    (folder / "box.pt.trace.json").write_bytes(dumped(job.events))
    (folder / "box.spans.json").write_bytes(dumped([], otherData={"recording": {"stacks": False}}))
    return nbprofile.load(folder)
