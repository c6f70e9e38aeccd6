"""Builds the Triton kernels for a compute capability, with no GPU, as batches would launch them."""

import re
import sys
import warnings

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

import fourfold as ff
from fourfold.device import launching, queue
from fourfold.inputs.columns import GivenColumns


class Builder:
    """Takes a kernel's place. As in Triton, an argument is constant at 1, and aligned at 16."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.build

    def build(self, *values, **options):
        types, constants, aligned = {}, {}, {}
        for parameter, value in zip(self.kernel.params, values, strict=True):
            is_special = not parameter.do_not_specialize
            if parameter.is_constexpr or value is None or (is_special and str(value) == "1"):
                types[parameter.name], constants[parameter.name] = "constexpr", value
                continue
            types[parameter.name] = mangle_type(value) if torch.is_tensor(value) else "i32"
            if is_special and (torch.is_tensor(value) or value % 16 == 0):
                aligned[parameter.num,] = [["tt.divisibility", 16]]
        source = ASTSource(self.kernel, types, constants, aligned)
        built = triton.compile(
            source, target=GPUTarget("cuda", int(sys.argv[1]), 32), options=options
        )
        assert built.asm["cubin"]
        ptx = built.asm["ptx"]
        loads = sorted(set(re.findall(r"ld\.global\S*", ptx)))
        print(self.kernel.__name__, re.search(r"sm_\d+", ptx)[0], *loads)


def launch(counter, truth, pred=None, scores=None, weights=None):
    assert counter._new_queue().add(GivenColumns(truth, pred, scores, weights), 0)


for name in ("labels_kernel", "flags_kernel", "sums_kernel", "bins_kernel"):
    setattr(launching, name, Builder(getattr(launching, name)))
launching.ROUNDS = 0
queue.trusted_kernels = lambda *_: launching
queue.DeviceQueue._land = lambda self: self._shipments.clear()
warnings.simplefilter("error", ff.FourfoldWarning)
labels, flags = torch.zeros(256, dtype=torch.int64), torch.zeros(64, 1000)
masks = torch.zeros((2, 512, 512), dtype=torch.uint8)
logits = {"score_type": "logit", "top_k": 5, "curves": False}
shares = {"score_type": "probability", "missing": "skip"}

launch(ff.ConfusionCounter(10), labels, labels)
launch(ff.ConfusionCounter(150, flatten=True), masks, masks)
launch(
    ff.ConfusionCounter(ignore=255, class_axis=1),
    masks,
    None,
    torch.zeros(2, 19, 512, 512).bfloat16(),
)
launch(
    ff.ConfusionCounter(ignore=-100, **logits), labels, None, torch.zeros(256, 50_257).bfloat16()
)
launch(
    ff.ConfusionCounter(class_axis=1, **logits),
    masks[:, :64],
    None,
    torch.zeros(2, 3, 64, 512).half(),
)
launch(
    ff.ConfusionCounter([5, 3, 9], **shares),
    labels.float(),
    labels.half(),
    torch.zeros(256, 3).double(),
    labels,
)
launch(ff.ConfusionCounter(**shares), labels.bool(), None, labels.float())
launch(ff.ConfusionCounter(score_type="logit"), masks.view(-1), None, masks.view(-1).float())
launch(ff.MultilabelCounter(threshold=0.5), flags.long(), None, flags)
launch(ff.MultilabelCounter(**shares), flags, flags.bool(), flags.half(), labels[:64])
