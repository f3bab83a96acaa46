#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {
namespace {

// Reads the tuple (indexing, points, displacement, matrix, directions).
struct MapViews : Map {
  MapViews(const nb::tuple& fields, const Place& place)
      : Map{parse_indexing(nb::cast<std::string_view>(fields[0])),
            place.optional_input("points", fields[1]),
            place.optional_input("displacement", fields[2]),
            place.optional_input("matrix", fields[3])},
        directions_(place.stacked_inputs("direction", fields[4])) {
    directions = directions_;
  }
  MapViews(const MapViews&) = delete;
  MapViews& operator=(const MapViews&) = delete;

 private:
  std::vector<ConstView> directions_;
};

// Reads (mode, padding_mode, indexing, fill, ..., cutoff, prefilter, dtype, device). An empty mode
// is an absent one.
struct Options : PixelOptions {
  explicit Options(const nb::tuple& fields)
      : fields_(nb::make_tuple(nb::cast<std::string_view>(fields[0]).empty()
                                   ? nb::str("linear")
                                   : nb::object(fields[0]),
                               fields[1], false, fields[3])) {
    if (!nb::cast<std::string_view>(fields[0]).empty()) mode = fields_.mode;
    padding = fields_.padding;
    fill = fields_.fill;
    channel_fill = fields_.channel_fill;
    const std::size_t last = fields.size() - 1;
    const nb::handle cutoff_name = fields[last - 3], dtype_name = fields[last - 1];
    if (!cutoff_name.is_none()) cutoff = parse_cutoff(nb::cast<std::string_view>(cutoff_name));
    prefilter = nb::cast<bool>(fields[last - 2]);
    if (!dtype_name.is_none()) dtype = dtype_named("dtype", nb::cast<std::string_view>(dtype_name));
  }

  void warn_for(DType input) const {
    GridSampleOptions as_filled = fields_;
    if (cutoff != Cutoff::none) as_filled.padding = Padding::zeros;
    warn_if_fill_saturates(as_filled, dtype.value_or(input));
  }

 private:
  SampleOptions fields_;
};

nb::tuple pixel_output_shape(nb::handle input, const nb::tuple& shapes, nb::handle size) {
  const auto view = [](nb::handle shape) {
    return shape.is_none() ? std::nullopt : std::optional(ConstView{.shape = to_dims(shape)});
  };
  return to_tuple(resample_output_shape(
      {.shape = to_dims(input)}, {Indexing::xy, view(shapes[0]), view(shapes[1]), view(shapes[2])},
      size.is_none() ? std::nullopt : std::optional(to_dims(size))));
}

void pixel_forward(nb::handle input, const nb::tuple& arrays, nb::handle out, bool fresh,
                   const nb::tuple& fields) {
  Place place(input, device_in(fields));
  const Options options(fields);
  const ConstView image = place.input("input", input);
  const MapViews map(arrays, place);
  const View result = place.output("out", out, fresh);
  options.warn_for(image.dtype);
  place.run([&](const Context& context) { resample(image, map, result, options, context); });
}

void pixel_backward(nb::handle grad_output, nb::handle input, const nb::tuple& arrays,
                    const nb::tuple& results, const nb::tuple& fields, bool deterministic) {
  Place place(input, device_in(fields));
  place.heed_determinism(deterministic);
  const Options options(fields);
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView image = place.input("input", input);
  const MapViews map(arrays, place);
  const PixelGradients gradients{place.optional_output("grad_input", results[0]),
                                 place.optional_output("grad_positions", results[1])};
  place.run([&](const Context& context) {
    resample_backward(upstream, image, map, gradients, options, context);
  });
}

void pull_back(nb::handle grad_positions, const nb::tuple& arrays, const nb::tuple& results,
               nb::handle device) {
  Place place(grad_positions, device);
  const ConstView upstream = place.input("grad_positions", grad_positions);
  const MapViews map(arrays, place);
  const MatrixGradients gradients{place.optional_output("grad_displacement", results[0]),
                                  place.optional_output("grad_matrix", results[1])};
  place.run([&](const Context& context) { matrix_backward(upstream, map, gradients, context); });
}

void spread(nb::handle values, nb::handle points, nb::handle out, const nb::tuple& fields) {
  Place place(values, device_in(fields));
  const Options options(fields);
  const Indexing indexing = parse_indexing(nb::cast<std::string_view>(fields[2]));
  const ConstView from = place.input("values", values);
  const ConstView at = place.input("points", points);
  const View result = place.output("out", out);
  place.run([&](const Context& context) { splat(from, at, indexing, result, options, context); });
}

void filter_spline(nb::handle input, nb::handle out, std::string_view mode,
                   std::string_view padding) {
  Place place(input, nb::none());
  const ConstView image = place.input("input", input);
  const View result = place.output("out", out);
  place.run([&](const Context& context) {
    spline_filter(image, result, parse_mode(mode), parse_padding(padding), context);
  });
}

// Dask has threads of its own.
struct OneThread : Executor {
  [[nodiscard]] int concurrency() const override { return 1; }
  void run(int workers, const std::function<void(int)>& work) override {
    for (int worker = 0; worker < workers; ++worker) work(worker);
  }
};

using Pairs = std::vector<std::vector<std::pair<std::int64_t, std::int64_t>>>;

WarpPart read_part(const nb::tuple& fields) {
  return {to_dims(fields[0]), to_dims(fields[1]), to_dims(fields[2]),
          dtype_named("input", nb::cast<std::string_view>(fields[3]))};
}

Pairs reach_of_part(const nb::tuple& part_fields, const nb::tuple& arrays,
                    const std::vector<std::vector<std::int64_t>>& cuts, const nb::tuple& fields) {
  const WarpPart part = read_part(part_fields);
  const MapViews map(arrays, Place());
  const Options options(fields);
  const Unlocked unlocked;
  Pairs boxes;
  for (const Intervals& box : bound_reach(part, map, cuts, options)) {
    boxes.emplace_back();
    for (const auto& [start, stop] : box) boxes.back().emplace_back(start, stop);
  }
  return boxes;
}

void forward_part(const nb::tuple& part_fields, nb::handle excerpt, const Pairs& pairs,
                  const nb::tuple& arrays, nb::handle out, const nb::tuple& fields) {
  const WarpPart part = read_part(part_fields);
  const ConstView image = input_view("excerpt", excerpt);
  const MapViews map(arrays, Place());
  const View result = output_view("out", out, false);
  const Options options(fields);
  options.warn_for(image.dtype);
  const Unlocked unlocked;
  std::vector<Intervals> kept;
  for (const auto& axis : pairs) {
    kept.emplace_back();
    for (const auto& [start, stop] : axis) kept.back().push_back({start, stop});
  }
  OneThread thread;
  warp_part(part, image, kept, map, result, options, {.executor = &thread});
}

}  // namespace

void bind_pixels(nb::module_& module) {
  const nb::arg any;
  const auto any_or_none = nb::arg().none();
  module.def("resample_shape", pixel_output_shape, any, any, any_or_none);
  module.def("resample", pixel_forward);
  module.def("resample_backward", pixel_backward);
  module.def("matrix_backward", pull_back, any, any, any, any_or_none);
  module.def("bound_reach", reach_of_part);
  module.def("warp_part", forward_part);
  module.def("splat", spread);
  module.def("spline_filter", filter_spline);
}

}  // namespace gridwarp::python
