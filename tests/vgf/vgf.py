"""Converts with Arm's tools, reads a VGF back, and runs it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("GRIDWARP_BUILD_DIR", Path(__file__).parents[2] / "build/release"))
TYPES = {"VK_FORMAT_R32_SFLOAT": np.float32, "VK_FORMAT_R16_SFLOAT": np.float16}


def run(*command, **variables):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def tool(name):
    return Path(sys.executable).with_name(name)


def convert(path):
    run(tool("model-converter"), "-i", path, "-o", path.with_suffix(".vgf"))
    return Vgf(path.with_suffix(".vgf"))


class Vgf:
    def __init__(self, path):
        self.path = path
        run(tool("vgf_dump"), "-i", path, "-o", path.with_suffix(".json"))
        description = json.loads(path.with_suffix(".json").read_text())
        self.modules, self.resources = description["modules"], description["resources"]
        sequence = description["model_sequence"]
        self.inputs, self.segments = sequence["inputs"], sequence["segments"]
        (self.output,) = sequence["outputs"]
        (self.compute,) = (segment for segment in self.segments if segment["type"] == "COMPUTE")
        self.shader = path.with_suffix(".spv")
        run(
            tool("vgf_dump"),
            "-i",
            path,
            "--dump-spirv",
            self.compute["module_index"],
            "-o",
            self.shader,
        )

    def _blank(self, slot):
        resource = self.resources[slot["mrt_index"]]
        return np.full(resource["shape"], np.nan, TYPES[resource["vk_format"]])

    def _contents(self, arrays):
        """Return each array that the model takes or gives, by its resource."""
        for slot, array in zip(self.inputs, arrays, strict=True):
            assert (array.shape, array.dtype) == (self._blank(slot).shape, self._blank(slot).dtype)
        return {
            slot["mrt_index"]: array
            for slot, array in zip(
                (*self.inputs, self.output), (*arrays, self._blank(self.output)), strict=True
            )
        }

    def run_on_plain_vulkan(self, *arrays):
        """Make the file's one dispatch, under the validation layer."""
        assert len(self.segments) == 1
        (descriptors,) = self.compute["descriptor_set_infos"]
        assert descriptors["set_index"] == 0
        contents, buffers = self._contents(arrays), []
        for slot in descriptors["bindings"]:
            assert self.resources[slot["mrt_index"]]["vk_descriptor_type"].endswith(
                "STORAGE_BUFFER"
            )
            buffers += [slot["binding"], self.path.with_suffix(f".{slot['mrt_index']}.bin")]
            contents[slot["mrt_index"]].tofile(buffers[-1])
        entry = self.modules[self.compute["module_index"]]["entry_point"]
        printed = run(
            BUILD / "tests/cpp/vulkan/run_dispatch",
            self.shader,
            entry,
            *self.compute["dispatch_shape"],
            *buffers,
            VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        )
        assert "Validation" not in printed, printed
        blank = self._blank(self.output)
        return np.fromfile(
            self.path.with_suffix(f".{self.output['mrt_index']}.bin"), blank.dtype
        ).reshape(blank.shape)

    def run_in_scenario_runner(self, *arrays):
        resources, bindings = [{"graph": {"uid": "model", "src": str(self.path)}}], []
        contents = self._contents(arrays)
        for slot in (*self.inputs, self.output):
            array, resource = contents[slot["mrt_index"]], self.resources[slot["mrt_index"]]
            file = self.path.with_suffix(f".{slot['binding']}.npy")
            np.save(file, np.ascontiguousarray(array))
            is_output = slot is self.output
            entry = {
                "uid": file.name,
                "shader_access": "readwrite",
                "dst" if is_output else "src": str(file),
            }
            if resource["vk_descriptor_type"].endswith("STORAGE_BUFFER"):
                resources.append({"buffer": entry | {"size": array.nbytes}})
            else:
                resources.append(
                    {"tensor": entry | {"dims": array.shape, "format": resource["vk_format"]}}
                )
            bindings.append({"set": 0, "id": slot["binding"], "resource_ref": file.name})
        scenario = self.path.with_suffix(".scenario.json")
        commands = [{"dispatch_graph": {"graph_ref": "model", "bindings": bindings}}]
        scenario.write_text(json.dumps({"resources": resources, "commands": commands}))
        layer = Path(find_spec("emulation_layer").submodule_search_locations[0], "deploy")
        run(
            tool("scenario_runner"),
            "--scenario",
            scenario,
            LD_LIBRARY_PATH=str(layer / "lib"),
            # Debian's loader orders layers as it finds them, and Graph must come first.
            VK_LAYER_PATH=":".join(
                f"{layer}/share/vulkan/explicit_layer.d/VkLayer_{name}.json"
                for name in ("Graph", "Tensor")
            ),
            VK_INSTANCE_LAYERS="VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation",
        )
        return np.load(file).reshape(-1).view(array.dtype).reshape(array.shape)
