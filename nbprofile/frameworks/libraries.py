"""The libraries that jobs use, as their frames show in a stack, and what their calls are for."""

from __future__ import annotations

from .names import Patterns

PACKAGES = frozenset(
    """IPython PIL absl accelerate aiter albumentations anyio apex av boto3 botocore clearml
    comet_ml cv2 datasets deepspeed diffusers einops fastai flash_attn flax fsspec google grain h5py
    huggingface_hub hydra ipykernel jax jaxlib keras kornia librosa lightning lightning_fabric
    lightning_utilities marimo matplotlib megatron mlflow monai neptune numba numpy omegaconf optax
    orbax pandas peft pyarrow pytorch_lightning ray requests rich safetensors scipy sglang skimage
    sklearn sympy tensorboard tensorboardX tensorflow timm tokenizers torch torch_geometric
    torch_xla torchaudio torchdata torchmetrics torchrec torchvision tornado tqdm traitlets
    transformer_engine transformers triton trl typing_extensions urllib3 vllm wandb webdataset
    xformers zmq""".split()  # noqa: SIM905
)
# Run with `python -m`, these only run other people's code.
RUNNERS = frozenset(
    "coverage debugpy execnet ipykernel_launcher colab_kernel_launcher nbprofile pytest".split()  # noqa: SIM905
)
# Compiled types, by package, whose methods a job's lines often call.
COMMON_TYPES = [("torch", "Tensor"), ("numpy", "ndarray")]
COMMON_TYPES += [("builtins", name) for name in ("list", "dict", "str", "set")]
GOES_BACKWARD = Patterns(r"torch: (Tensor\.backward|backward|grad)$")
PROFILER_PACKAGES = ("nbprofile/", "torch/profiler/", "torch/autograd/profiler")

# XLA's tracer keeps no folders. These take a frame as "file function", and tell a framework by the
# calls through which a job enters it, also on a machine that does not have it installed.
PROFILER_ENTRY = Patterns(
    r"profiler(_v2)?\.py (wrapper|(start_|stop_)?trace|start|stop)$",
    r"trace\.py (wrapped|set_metadata)$",
)
FRAMEWORK_ENTRY = Patterns(
    r"(pjit|pxla|traceback_utils?|array_(methods|constructors)|lax_numpy|ufunc_api|ufuncs)\.py ",
    r"(polymorphic_function|(iterator|dataset|math|array|resource_variable)_ops|fromnumeric)\.py ",
    r"(ipkernel|kernelbase|interactiveshell|epoch_iterator|callback_list)\.py ",
    r"array\.py (__(float|int|bool|array|getitem|format)__|_value|item|tolist)$",
    r"api\.py (device_(put|get)|block_until_ready|try_to_block)$",
    r"(tree|tree_util)\.py (tree_)?(map|leaves|flatten)$",
    r"stats\.py wrapper$",
)

# These take a callee as the watch names it. The first has the calls in which a framework runs or
# trains a model, and the second those that are the model of a job without a framework.
CALLS_MODULE = Patterns(r"torch: \w+\.(__call__|_wrapped_call_impl|forward)$")
RUNS_MODEL = CALLS_MODULE + Patterns(
    r"torch: (\w+\.)?(backward|grad|step|zero_grad)$",
    r"torch: (clip_grad_\w+|GradScaler\.\w+)$",
)
RUNS_LOOP = Patterns(r"(keras|tf_keras|tensorflow): \w+\.predict$")
SAVES = Patterns(
    r"(torch|numpy|safetensors|keras|tensorflow|flax|orbax|transformers|lightning): "
    r"([\w.]+\.)?_?save",
)
# An option can make one function do quite other work. It is then named by these files' code.
TELLS_MORE = Patterns(r".*tensorflow/python/checkpoint/async_checkpoint_helper\.py$")
EVALUATES = Patterns(r"(keras|tf_keras|tensorflow): \w+\.evaluate$")
UPDATES = Patterns(r"torch: \w+\.step$")
IS_MODEL = Patterns(
    r"sklearn: (?!\w*(Scaler|Encoder|Vectorizer|Imputer|Normalizer|Transformer|Features|PCA)\.)"
    r"(\w+\.)?((partial_)?fit|predict)\w*$",
    r"(xgboost|lightgbm|catboost|onnxruntime): |sklearn: cross_val",
    r"numpy: (\w+\.)?(dot|matmul|einsum|tensordot|solve|lstsq|svd|eigh?)$",
)
# These take a line's text.
WRAPS_FOR_COMPILING = Patterns(r"[^@]*\b(p?jit|pmap|tf\.function)\(")
MULTIPLIES_MATRICES = Patterns(r".*[\w)\]] *@")
