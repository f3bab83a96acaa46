// Offsets and indices first become records in scratch: segments, and their terms. Backward sorts
// the terms by row, so that one shader sums in both directions, in a fixed order. A table that is
// too large for a binding is cut into windows, and every segment goes over each.
#include <algorithm>
#include <limits>
#include <string>

#include "core/pieces.h"
#include "shaders/operators.h"

namespace gridwarp::shaders {
namespace {

constexpr int kRecordWords = 4;

Strided strided(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return {matrix.data,
          matrix.dtype,
          {columns, rows, 1, 1, 1},
          {matrix.column_stride, matrix.row_stride}};
}

// A sequence has at most two axes. `columns` must be its inner size, unless it has only one.
Strided strided(const Sequence& sequence, std::int64_t columns) {
  const std::int64_t rows = columns == 0 ? 1 : sequence.size / columns;
  return {sequence.data,
          sequence.dtype,
          {columns, rows, 1, 1, 1},
          {columns > 1 ? sequence.axes.inner_stride() : 0,
           rows > 1 ? sequence.axes.offset_of(columns) : 0}};
}

Strided strided(const Sequence& sequence) {
  return strided(sequence, sequence.axes.is_uniform() ? sequence.size : sequence.axes.inner_size());
}

// One word of each record of `records`, in the shape of `like`.
Strided field(const Strided& records, int word, const Strided& like, DType dtype = DType::int32) {
  return {records.data + word * sizeof(std::int32_t),
          dtype,
          like.size,
          {kRecordWords, kRecordWords * like.size[0]}};
}

// A sum of segments of the rows of `operand`, into the rows of `target`.
struct SumJob {
  Strided segments;
  Strided terms;
  Strided operand;
  Strided target;
  std::optional<Strided> winners{};  // shaped like the operand
};

class BagPlanner {
 public:
  BagPlanner(Builder& builder, const Pooling& pooling, std::byte* fault)
      : builder_(builder),
        pooling_(pooling),
        length_(pooling.indices.size),
        piece_bits_(piece_bits(length_)),
        table_(strided(pooling.table, pooling.rows, pooling.columns)),
        bags_(records(pooling.bags)),
        terms_(records(length_)) {
    require_shader_type("weight", table_.dtype);
    if (pooling.rows > std::numeric_limits<std::int32_t>::max())
      throw ArgumentError("Vulkan and Metal take fewer than 2^31 rows");
    common_.set(kLength, length_).set(kBags, pooling.bags).set(kPieceBits, piece_bits_);
    inspect_indices(fault == nullptr ? builder.unused() : Strided{fault, DType::int32});
  }

  void forward(const PoolingOutputs& outputs) {
    if (outputs.offset2bag) write_field(terms_, kSegment, strided(*outputs.offset2bag));
    if (outputs.bag_size) write_field(bags_, kCount, strided(*outputs.bag_size));
    if (is_max()) {
      const Strided maxima = find_maxima();
      if (outputs.output) write_field(maxima, kValue, pooled(*outputs.output), DType::float32);
      if (outputs.max_indices)
        write_field(maxima, kWinner, strided(*outputs.max_indices, pooling_.columns));
    } else if (outputs.output) {
      sum({bags_, terms_, table_, pooled(*outputs.output)},
          Parameters(common_).set_flag(kIsMean, is_mean()));
    }
  }

  void weight_gradient(const Matrix& grad_output, const Sequence& gradient) {
    constexpr std::int64_t kMostColumns = 4096;  // drivers end a loop that runs too long
    const Strided upstream = pooled(grad_output);
    const Strided sums = builder_.take(1, length_, DType::float32);
    builder_.clear(sums);
    const auto windows = cut(whole(table_), [&](const Region& region) {
      return region.size[0] > kMostColumns ? 0 : builder_.binding_cut(region, {table_});
    });
    for (const Region& window : windows) {
      for (const Region& region :
           builder_.windows_of(whole(upstream).with(0, window), {upstream})) {
        builder_.dispatch(program_of(Shader::bag_dot), over(length_),
                          {terms_, bags_, part_of(table_, window.with(0, region)),
                           part_of(upstream, region), sums},
                          between(common_, window, region)
                              .set(kColumns, region.size[0])
                              .set_flag(kIsMean, is_mean())
                              .set_flag(kAccumulates, true));
      }
    }
    const Strided target = strided(gradient);
    builder_.convert(target.dense_twin(sums.data, sums.dtype), target);
  }

  // This uses up the terms.
  void table_gradient(const Matrix& grad_output, const std::optional<Sequence>& max_indices,
                      const PoolingGradients& gradients) {
    SumJob job{
        records(std::min(length_, pooling_.rows)), records(length_), pooled(grad_output), {}};
    if (is_max())
      job.winners = max_indices ? strided(*max_indices, pooling_.columns)
                                : field(find_maxima(), kWinner, job.operand);
    for (std::int64_t run = 1; run < length_; run *= 2) {
      builder_.dispatch(program_of(Shader::bag_sort), over(length_), {terms_, job.terms},
                        Parameters(common_).set(kRun, run));
      std::swap(terms_, job.terms);
    }
    builder_.dispatch(program_of(Shader::bag_transpose), over(length_), {terms_, bags_, job.terms},
                      Parameters(common_).set_flag(kIsMean, is_mean()).set_flag(kIsMax, is_max()));
    const std::int64_t pieces = (length_ >> piece_bits_) + 1;
    const Strided counts = records(pieces);
    builder_.clear(job.segments);
    for (const int stage : {0, 1}) {
      builder_.dispatch(program_of(Shader::bag_rows), over(pieces), {terms_, counts, job.segments},
                        Parameters(common_).set(kStage, stage));
    }

    if (gradients.table) {
      job.target = strided(*gradients.table, pooling_.rows, pooling_.columns);
      builder_.clear(job.target);
    } else {
      const SparseGradient sparse = gradients.sparse_table(0);
      job.target = strided(sparse.values, sparse.rows.size, pooling_.columns);
      write_field(job.segments, kMark, strided(sparse.rows));
      if (sparse.used)
        write_field(part_of(counts, {{0, pieces - 1}, {kRecordWords, 1, 1, 1, 1}}), kEnd,
                    strided(*sparse.used));
    }
    sum(job, Parameters(common_)
                 .set_flag(kIsBackward, true)
                 .set_flag(kIsSparse, !gradients.table)
                 .set_flag(kIsMax, is_max())
                 .set_flag(kIsByFrequency, pooling_.scale_grad_by_freq));
  }

 private:
  [[nodiscard]] bool is_mean() const { return pooling_.mode == BagMode::mean; }
  [[nodiscard]] bool is_max() const { return pooling_.mode == BagMode::max; }
  [[nodiscard]] Strided pooled(const Matrix& matrix) const {
    return strided(matrix, pooling_.bags, pooling_.columns);
  }
  [[nodiscard]] static Sizes over(std::int64_t count) { return {count, 1, 1, 1, 1}; }

  // Any invocation may need any index, so these cannot be cut.
  [[nodiscard]] Strided in_one_binding(const Strided& array) const {
    if (builder_.can_bind(array)) return array;
    throw ArgumentError("there are " + std::to_string(length_) + " indices in " +
                        std::to_string(pooling_.bags) +
                        " bags, but one binding of the device must hold 16 bytes for each; pool "
                        "them in several calls");
  }

  Strided records(std::int64_t count) {
    return in_one_binding(builder_.take(count, kRecordWords, DType::int32));
  }

  void write_field(const Strided& records, int word, const Strided& target,
                   DType dtype = DType::int32) {
    builder_.convert(field(records, word, target, dtype), target);
  }

  void inspect_indices(const Strided& fault) {
    const std::int64_t offsets = pooling_.offsets ? pooling_.offsets->size : 0;
    builder_.dispatch(
        program_of(Shader::bag_offsets), over(std::max(pooling_.bags, offsets)),
        {in_one_binding(strided(pooling_.offsets.value_or(Sequence{}))), bags_, fault},
        Parameters(common_)
            .set(kOffsets, offsets)
            .set(kEvenSize, length_ / std::max<std::int64_t>(pooling_.bags, 1)));
    if (pooling_.weights) {
      const Strided weights = strided(*pooling_.weights);
      builder_.convert(weights, field(terms_, kFactor, weights, DType::float32));
    }
    const Strided indices = in_one_binding(strided(pooling_.indices));
    builder_.dispatch(program_of(Shader::bag_indices), indices.size,
                      {indices, bags_, terms_, fault},
                      Parameters(common_)
                          .set(kRows, pooling_.rows)
                          .set(kPaddingRow, pooling_.padding)
                          .set_flag(kIsMax, is_max())
                          .set_flag(kHasWeights, pooling_.weights.has_value()));
  }

  // Windows of the operand, with few enough columns for a dispatch over `segments` and for
  // `pieces`.
  [[nodiscard]] std::vector<Region> operand_windows(std::initializer_list<Strided> operands,
                                                    std::int64_t segments,
                                                    const Strided& pieces) const {
    return cut(whole(*operands.begin()), [&](const Region& region) {
      Region all = whole(pieces).with(0, region);
      const bool has_room = builder_.can_bind(part_of(pieces, all));
      all.size[1] = std::max(all.size[1], segments);
      return region.size[0] > 1 && (!has_room || builder_.dispatch_cut(all, {}) != kFits)
                 ? 0
                 : builder_.binding_cut(region, operands);
    });
  }

  static Parameters between(Parameters parameters, const Region& operand, const Region& target) {
    return parameters.set(kOperandOrigin, operand.origin[1])
        .set(kOperandRows, operand.size[1])
        .set(kTargetOrigin, target.origin[1])
        .set(kTargetRows, target.size[1]);
  }

  void sum(const SumJob& job, Parameters parameters) {
    const std::int64_t segments = job.segments.size[1];
    const Strided pieces = builder_.take(length_ >> piece_bits_, pooling_.columns, DType::float32);
    const auto windows =
        operand_windows({job.operand, job.winners.value_or(job.operand)}, segments, pieces);
    const bool accumulates =
        std::ranges::any_of(windows, [](const Region& window) { return window.origin[1] > 0; });
    const Strided target =
        accumulates ? builder_.take_like(job.target, DType::float32) : job.target;
    if (accumulates || windows.empty()) builder_.clear(target);
    parameters.set_flag(kAccumulates, accumulates);
    for (const Region& window : windows) {
      const auto run = [&](int stage, const Region& region, std::int64_t count,
                           const Strided& result) {
        const Region columns = window.with(0, region);
        builder_.dispatch(program_of(Shader::bag_sum), {region.size[0], count, 1, 1, 1},
                          {job.segments, job.terms, part_of(job.operand, columns),
                           part_of(pieces, whole(pieces).with(0, region)), result,
                           job.winners ? part_of(*job.winners, columns) : builder_.unused()},
                          between(parameters, window, region).set(kStage, stage));
      };
      run(0, window, pieces.size[1], builder_.unused());
      for (const Region& region : builder_.windows_of(whole(target).with(0, window), {target}))
        run(1, region, segments, part_of(target, region));
    }
    if (accumulates) builder_.convert(target, job.target);
  }

  // Returns a record for each column of each bag.
  Strided find_maxima() {
    const auto take = [&](std::int64_t rows) {
      const Strided words = builder_.take(rows * pooling_.columns, kRecordWords, DType::int32);
      return Strided{words.data,
                     words.dtype,
                     {pooling_.columns, rows, kRecordWords, 1, 1},
                     {kRecordWords, kRecordWords * pooling_.columns, 1}};
    };
    const Strided pieces = take(length_ >> piece_bits_);
    const Strided maxima = take(pooling_.bags);
    builder_.clear(maxima);
    for (const Region& window : operand_windows({table_}, pooling_.bags, pieces)) {
      const auto run = [&](int stage, const Region& region, const Strided& result) {
        builder_.dispatch(program_of(Shader::bag_max), {region.size[0], region.size[1], 1, 1, 1},
                          {bags_, terms_, part_of(table_, window.with(0, region)),
                           part_of(pieces, whole(pieces).with(0, region)), result},
                          between(common_, window, region).set(kStage, stage));
      };
      run(0, whole(pieces).with(0, window), builder_.unused());
      for (const Region& region : builder_.windows_of(whole(maxima).with(0, window), {maxima}))
        run(1, region, part_of(maxima, region));
    }
    return maxima;
  }

  Builder& builder_;
  const Pooling& pooling_;
  std::int64_t length_;
  int piece_bits_;
  Strided table_;
  Strided bags_;
  Strided terms_;
  Parameters common_;
};

}  // namespace

void pool(Builder& builder, const Pooling& pooling, const PoolingOutputs& outputs,
          std::byte* fault) {
  BagPlanner(builder, pooling, fault).forward(outputs);
}

void pool_backward(Builder& builder, const Pooling& pooling, const Matrix& grad_output,
                   const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
                   std::byte* fault) {
  BagPlanner planner(builder, pooling, fault);
  if (gradients.weights) planner.weight_gradient(grad_output, *gradients.weights);
  if (gradients.table || gradients.sparse_table)
    planner.table_gradient(grad_output, max_indices, gradients);
}

}  // namespace gridwarp::shaders
