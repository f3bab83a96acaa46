#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {

AttentionOptions::AttentionOptions(const nb::tuple& fields) {
  const auto read = [](const std::string& name, nb::handle integer) {
    std::int64_t value = 0;
    if (nb::try_cast(integer, value)) return value;
    throw ArgumentError(name + " has " + nb::repr(integer).c_str() + ", which overflows");
  };
  const auto rank = nb::cast<int>(fields[1]);
  for (const nb::handle size : nb::object(fields[0])) {
    if (shapes_.empty() || shapes_.back().size() >= std::min(rank, kMaxRank))
      shapes_.emplace_back();
    shapes_.back().push_back(read("shapes", size));
  }
  for (const nb::handle count : nb::object(fields[2]))
    counts_.push_back(read("points_per_level", count));
  shapes = shapes_;
  points_per_level = counts_;
}

namespace {

nb::tuple attention_output_shape(nb::handle value, nb::handle locations, nb::handle weights,
                                 const nb::tuple& fields) {
  return to_tuple(deformable_attention_output_shape(
      {.shape = to_dims(value)}, AttentionOptions(fields), {.shape = to_dims(locations)},
      {.shape = to_dims(weights)}));
}

nb::object attention_forward(nb::handle value, nb::handle locations, nb::handle weights,
                             const nb::tuple& fields) {
  Place place(value, device_in(fields));
  const AttentionOptions pyramid(fields);
  const ConstView features = place.input("value", value);
  const ConstView points = place.input("locations", locations);
  const ConstView factors = place.input("weights", weights);
  nb::object output =
      new_array(value, deformable_attention_output_shape(features, pyramid, points, factors));
  const View result = place.output("output", output);
  place.run([&](const Context& context) {
    deformable_attention(features, pyramid, points, factors, result, context);
  });
  return output;
}

nb::tuple attention_backward(nb::handle grad_output, nb::handle value, nb::handle locations,
                             nb::handle weights, const nb::tuple& fields, bool need_value,
                             bool need_locations, bool need_weights, bool deterministic) {
  Place place(value, device_in(fields));
  place.heed_determinism(deterministic);
  const AttentionOptions pyramid(fields);
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView features = place.input("value", value);
  const ConstView points = place.input("locations", locations);
  const ConstView factors = place.input("weights", weights);
  nb::tuple results = nb::make_tuple(need_value ? new_array_like(value) : nb::none(),
                                     need_locations ? new_array_like(locations) : nb::none(),
                                     need_weights ? new_array_like(weights) : nb::none());
  const AttentionGradients gradients{place.optional_output("grad_value", results[0]),
                                     place.optional_output("grad_locations", results[1]),
                                     place.optional_output("grad_weights", results[2])};
  place.run([&](const Context& context) {
    deformable_attention_backward(upstream, features, pyramid, points, factors, gradients, context);
  });
  return results;
}

}  // namespace

void bind_deformable_attention(nb::module_& module) {
  module.def("deformable_attention_shape", attention_output_shape);
  module.def("deformable_attention", attention_forward);
  module.def("deformable_attention_backward", attention_backward);
}

}  // namespace gridwarp::python
