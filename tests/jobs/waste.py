"""Jobs that compute what nobody needs, with what a recording would have noted of them."""

from gpu_support import Job
from json_support import x

from nbprofile.frameworks.pytorch import NODE_PREFIX
from nbprofile.frameworks.recorders import RECORDING
from nbprofile.run import profile_of


def noted(step, **evidence):
    run = Job().steps(step)
    trace = profile_of(run).trace
    trace.properties[trace.hosts[0], RECORDING] = {"evidence": evidence}
    return run


def within(job, name, body, category="cpu_op"):
    start = job.now
    job.now += 1
    body()
    job.now += 1
    job.events.append(x(name, start, job.now - start, category))


def node(job, name, kernel_us):
    within(job, NODE_PREFIX + name, lambda: job.launch("gemm", kernel_us, "aten::mm"))


def forward(job, kernel="gemm"):
    for _ in range(4):
        job.launch(kernel, 1000, "aten::linear")
    job.sync()


def blocking():
    """The host takes as long over an op as its kernel does."""

    def step(job):
        for _ in range(30):
            job.host("aten::view", 90)
            number = len(job.events)
            job.events.append(x("gemm", job.now + 5, 100, "kernel", 0, 7, correlation=number))
            job.host("cudaLaunchKernel", 110, "cuda_runtime", correlation=number)

    return Job().steps(step)


def not_frozen(unused=(0, 0.5, 1)):
    """A step of 10 ms. The last node and half of the one before it are 3 ms of that."""
    names = ["MseLossBackward0", "AddmmBackward0", "ConvolutionBackward0"]

    def step(job):
        job.launch("gemm", 4000, "aten::linear")
        for each in names:
            node(job, each, 2000)
        job.sync()

    seen = {"nodes": names, "unused": unused, "parameters": 1000, "are_cleared": False}
    return noted(step, passes=[seen | {"source": "train.py:9 in main"}])


def inferring(makes_nodes=True):
    """Of each op's millisecond, half goes on fresh memory."""

    def step(job):
        for _ in range(20):
            job.host("aten::linear", 1000, **{"Sequence number": job.now // 1000 * makes_nodes})

    return noted(step, fresh_memory_share=0.5)


def dense():
    """A step of 10 ms, of which 8 go with the table's rows. Sparse, a hundredth of those stay."""

    def step(job):
        job.launch("gemm", 2000, "aten::linear")
        node(job, "EmbeddingBackward0", 2000)
        update = "Optimizer.step#Adam.step"
        within(
            job, update, lambda: job.launch("adam", 6000, "aten::_fused_adam_"), "user_annotation"
        )
        job.sync()

    return noted(step, tables=[{"rows": 100_000, "width": 8, "lookups": 125}], optimized=800_000)


def recomputing(free_bytes=None):
    """A step of 8 ms, of which 2 are the forward pass again."""

    def again(job):
        job.launch("gemm", 2000, "aten::linear", inputs={"Sequence number": 5})
        job.launch("gemm", 4000, "aten::mm")

    def step(job):
        job.launch("gemm", 2000, "aten::linear")
        within(job, NODE_PREFIX + "AddmmBackward0", lambda: again(job))
        job.sync()

    return noted(step, activation_bytes=2**30, free_bytes=free_bytes)


def padded(longest=25, **more):
    return noted(
        forward, batches=[{"rows": 8, "width": 100, "longest": longest, "real": 160}], **more
    )


def in_float64():
    return Job().steps(lambda job: forward(job, "volta_dgemm_128x64_nn"))


def subnormal(slowdown):
    found = {"share": 0.1, "are_weights": True, "slowdown": slowdown, "source": ""}
    return noted(lambda job: job.host("aten::linear", 4000), subnormals=found)
