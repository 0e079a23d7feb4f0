"""A repository of the models that Triton's examples expect, on example_model.py."""

import shutil
from pathlib import Path


def tensors(kind, names, data_type="INT32", size=16):
    return "".join(
        f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: [{size}] }}\n'
        for name in names.split()
    )


def arithmetic(data_type):
    inputs = tensors("input", "INPUT0 INPUT1", data_type)
    return "max_batch_size: 8\n" + inputs + tensors("output", "OUTPUT0 OUTPUT1", data_type)


SEQUENCE = f"""max_batch_size: 8
{tensors("input", "INPUT", size=1)}{tensors("output", "OUTPUT", size=1)}
sequence_batching {{
  max_sequence_idle_microseconds: 5000000
  oldest {{ max_candidate_sequences: 64 }}
  control_input [
    {{ name: "START" control {{ kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] }} }},
    {{ name: "END" control {{ kind: CONTROL_SEQUENCE_END int32_false_true: [0, 1] }} }}
  ]
}}
"""
REPEAT = (
    "model_transaction_policy { decoupled: true }\n"
    + tensors("input", "IN", size=-1)
    + tensors("input", "DELAY", "UINT32", -1)
    + tensors("input", "WAIT", "UINT32", 1)
    + tensors("output", "OUT", size=1)
)
IDENTITY = "max_batch_size: 8\n" + tensors("input", "INPUT0") + tensors("output", "OUTPUT0")

# The method of TritonPythonModel, the config, and the number of versions.
MODELS = {
    "simple": ("add_and_subtract", arithmetic("INT32"), 1),
    "simple_string": ("add_and_subtract", arithmetic("STRING"), 1),
    "simple_sequence": ("mark_start", SEQUENCE, 1),
    "simple_dyna_sequence": ("mark_start_and_end", SEQUENCE, 1),
    "simple_string_dyna_sequence": ("accumulate", SEQUENCE, 1),
    "repeat_int32": ("repeat", REPEAT, 1),
    "custom_identity_int32": ("copy", IDENTITY, 1),
    "onnx_int32_int32_int32": ("add_and_subtract", arithmetic("INT32"), 3),
}


def write_examples(root):
    for name, (behaviour, config, versions) in MODELS.items():
        for version in range(1, versions + 1):
            folder = root / name / str(version)
            folder.mkdir(parents=True)
            shutil.copy(Path(__file__).with_name("example_model.py"), folder / "model.py")
        (root / name / "config.pbtxt").write_text(
            f'backend: "python"\n{config}'
            "version_policy { all {} }\n"
            "instance_group { kind: KIND_CPU }\n"
            f'parameters {{ key: "behaviour" value {{ string_value: "{behaviour}" }} }}\n'
        )
    return root
