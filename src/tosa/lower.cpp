// Plans grid_sample as for any Vulkan device, and bakes the one dispatch into its shader.
#include <algorithm>
#include <iomanip>
#include <sstream>

#include "api/checks.h"
#include "gridwarp/plan.h"
#include "gridwarp/tosa.h"
#include "shaders/library.h"
#include "tosa/spirv.h"

namespace gridwarp::tosa {
namespace {

constexpr std::uint32_t kFirstParameterId = 100;  // as in src/shaders/glsl/common.glsl

void check_tensor(const Checker& check, const Tensor& tensor) {
  if (tensor.dtype != DType::float32 && tensor.dtype != DType::float16) {
    check.fail<TypeError>(tensor.name, " has type ", tensor.dtype, ", expected float32 or float16");
  }
  if (std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size < 0; })) {
    check.fail(tensor.name, " has the dynamic shape ", tensor.shape,
               ", but a VGF fixes the shader's sizes and dispatch");
  }
  if (check.element_count(tensor.name, tensor.shape) == 0) {
    check.fail(tensor.name, " has the empty shape ", tensor.shape,
               ", but a VGF can neither bind nor dispatch nothing");
  }
}

// As (N, C, *S), whichever way it lies in memory.
View view_of(Tensor& tensor, bool channels_last) {
  View view{&tensor, tensor.dtype, tensor.shape, tensor.shape, {DeviceKind::vulkan}};
  const int last = view.shape.size() - 1;
  for (int axis = last; axis >= 0; --axis)
    view.strides[axis] = axis == last ? 1 : view.strides[axis + 1] * view.shape[axis + 1];
  for (Dims* const dims : {&view.shape, &view.strides}) {
    if (channels_last && last > 1) std::rotate(&(*dims)[1], &(*dims)[last], &(*dims)[last] + 1);
  }
  return view;
}

std::vector<std::uint32_t> bake(const Dispatch& dispatch, bool needs_16_bit_storage) {
  const auto shader = shaders::embedded_for_baking(needs_16_bit_storage);
  std::vector<std::uint32_t> words(shader.begin(), shader.end());
  std::map<std::uint32_t, std::int32_t> values;
  for (std::uint32_t id = 0; id < dispatch.program.constants.size(); ++id)
    values[id] = dispatch.program.constants[id];
  for (std::uint32_t word = 0; word < kParameterWords; ++word)
    values[kFirstParameterId + word] = dispatch.parameters[word];
  set_defaults(words, values);
  return words;
}

Resource resource_of(const Tensor& tensor, std::uint32_t binding) {
  Resource resource{.binding = binding};
  if (tensor.dtype == DType::float16) resource.format = "VK_FORMAT_R16_SFLOAT";
  return resource;
}

std::string mlir_type(const Tensor& tensor) {
  std::string text = "tensor<";
  for (const std::int64_t size : tensor.shape) text += std::to_string(size) + 'x';
  return text + (tensor.dtype == DType::float16 ? "f16>" : "f32>");
}

}  // namespace

CustomOperator lower_grid_sample(const GridSampleSpec& spec) {
  const Checker check("lower_grid_sample");
  Tensor input{"input", spec.input_shape, spec.dtype};
  Tensor grid{"grid", spec.grid_shape, spec.grid_dtype};
  check_tensor(check, input);
  check_tensor(check, grid);
  const View image = view_of(input, spec.channels_last);
  const View points = view_of(grid, false);
  Tensor output{"output", grid_sample_output_shape(image, points), spec.dtype};
  if (spec.channels_last)
    std::rotate(&output.shape[1], &output.shape[2], &output.shape[output.shape.size() - 1] + 1);

  Plan plan{{.binding_bytes = std::size_t{1} << 30}};
  grid_sample(image, points, view_of(output, spec.channels_last), spec.options, {.plan = &plan});
  if (plan.dispatches.size() != 1) {
    check.fail(
        "one dispatch cannot do this: each tensor must be under 1 GiB, and a fill for each channel "
        "takes at most 16 channels");
  }
  // Whole words would reach beyond such a tensor, whose buffer the runtime sizes exactly.
  const auto ends_within_a_word = [&](const Tensor& tensor) {
    return check.element_count(tensor.name, tensor.shape) * size_of(tensor.dtype) % 4 != 0;
  };
  const Dispatch& dispatch = plan.dispatches.front();
  CustomOperator custom{
      {input, grid},
      output,
      {.groups = dispatch.groups,
       .spirv = bake(dispatch, ends_within_a_word(input) || ends_within_a_word(grid) ||
                                   ends_within_a_word(output)),
       .inputs = {resource_of(input, 1), resource_of(grid, 2)},
       .outputs = {resource_of(output, 3)}}};
  if (spec.grid_first) {
    std::ranges::reverse(custom.inputs);
    std::ranges::reverse(custom.payload.inputs);
  }
  return custom;
}

std::string to_mlir(const CustomOperator& custom) {
  std::string names;
  std::string operands;
  std::string types;
  std::string arguments;
  for (const Tensor& input : custom.inputs) {
    const bool is_first = names.empty();
    const std::string comma = is_first ? "" : ", ";
    names += (is_first ? "" : ",") + input.name;
    operands += comma + '%' + input.name;
    types += comma + mlir_type(input);
    arguments += comma + '%' + input.name + ": " + mlir_type(input);
  }
  const std::string result = mlir_type(custom.output);
  std::ostringstream text;
  // The converter takes the names of the model's tensors from tf.entry_function.
  text << "module {\n  func.func @main(" << arguments << ") -> " << result
       << " attributes {tf.entry_function = {inputs = " << std::quoted(names)
       << ", outputs = " << std::quoted(custom.output.name) << "}} {\n    %result = tosa.custom "
       << operands << " {domain_name = " << std::quoted(kDomain)
       << ", operator_name = " << std::quoted(kOperatorName)
       << ", implementation_attrs = " << std::quoted(encode(custom.payload)) << "} : (" << types
       << ") -> " << result << "\n    return %result : " << result << "\n  }\n}\n";
  return text.str();
}

}  // namespace gridwarp::tosa
