// The cases of embedding_bags: the whole product of mode, type and what becomes of the gradients,
// with the other factors drawn from a fixed seed.
#include "conformance/tables_cases.h"

#include <array>
#include <cmath>
#include <string>

#include "conformance/embedding_bag_case.h"
#include "conformance/judge.h"
#include "core/element.h"
#include "reference/tables.h"

namespace gridwarp::conformance {
namespace {

// The first three are in the order of Optimizer.
enum class Fate : std::uint8_t { sgd, adagrad, rowwise_adagrad, dense, sparse, none };

constexpr std::array kFateNames{"sgd", "adagrad", "rowwise_adagrad", "dense", "sparse", "none"};

struct TableSpec {
  Dims shape;
  DType dtype;
  int bits;
  Layout layout;
  Fate fate;
};

// A copy with guard bytes, for an update to write.
Array guarded_copy(const Array& array, Layout layout) {
  const View& from = array.view();
  Array copy(from.dtype, from.shape, layout);
  const std::vector<double> values = reference::Tensor(ConstView(from)).values;
  visit_floating(from.dtype, [&]<class T>(T /*type*/) {
    std::size_t index = 0;
    for (const std::int64_t offset : reference::offsets_of(copy.view()))
      static_cast<T*>(copy.view().data)[offset] = narrow<T>(values[index++]);
  });
  return copy;
}

// One table of a case: its data, the results that it should have, and those of the latest run.
class CaseTable {
 public:
  CaseTable(const TableSpec& spec, bool has_ties, Random& random)
      : spec_(spec), table_(draw_values(has_ties, random)) {
    if (spec.fate != Fate::adagrad && spec.fate != Fate::rowwise_adagrad) return;
    state_.emplace(random.pick({spec.dtype, sum_type(spec.dtype, spec.dtype)}),
                   spec.fate == Fate::adagrad ? spec.shape : Dims{spec.shape[0]}, spec.layout,
                   [&](std::int64_t) { return random.between(0.5, 2); });
  }

  [[nodiscard]] Table table() const { return {table_.view(), spec_.bits}; }

  void expect(const reference::EmbeddingBagResults& exact) {
    const DType summed = sum_type(spec_.dtype, spec_.dtype);
    if (spec_.fate == Fate::dense) expected_.emplace_back(exact.grad_weight, spec_.dtype, summed);
    if (spec_.fate == Fate::sparse) {
      const auto [rows, values] = used_rows(exact, spec_.shape[1]);
      expected_.emplace_back(values, spec_.dtype, summed);
      expected_.emplace_back(rows);
    }
    if (spec_.fate >= Fate::dense) return;
    const auto updated = reference::update(update_of(table_, state_ ? &*state_ : nullptr), exact);
    expected_.emplace_back(updated.weight, spec_.dtype, summed);
    if (state_) expected_.emplace_back(updated.state, state_->view().dtype, summed);
  }

  // Makes fresh results, and points the arguments of a backward at them.
  TableGradient prepare(Table& argument) {
    results_.clear();
    if (spec_.fate == Fate::none) return {};
    if (spec_.fate == Fate::dense)
      return {results_.emplace_back(spec_.dtype, spec_.shape, spec_.layout).view()};
    if (spec_.fate == Fate::sparse) {
      const View values =
          results_.emplace_back(spec_.dtype, expected_[0].value.shape, spec_.layout).view();
      const View rows =
          results_.emplace_back(DType::int64, expected_[1].value.shape, spec_.layout).view();
      return {.sparse_weight = [=](std::int64_t) { return SparseRows{rows, values}; }};
    }
    results_.push_back(guarded_copy(table_, spec_.layout));
    if (state_) results_.push_back(guarded_copy(*state_, spec_.layout));
    argument.weight = results_[0].view();
    return {.update = update_of(results_[0], state_ ? &results_[1] : nullptr)};
  }

  void submit(Judge& judge, const Target& target, const std::string& name) {
    for (std::size_t at = 0; at < results_.size(); ++at) {
      judge.check(target, name + ", result " + std::to_string(at), std::move(results_[at]),
                  expected_[at]);
    }
  }

 private:
  Array draw_values(bool has_ties, Random& random) const {
    if (spec_.bits != 0) return packed_table(spec_.shape, spec_.bits, spec_.layout, random);
    return {spec_.dtype, spec_.shape, spec_.layout, [&](std::int64_t) {
              const double value = random.between(-2, 2);
              return has_ties ? std::round(value * 16) / 16 : value;
            }};
  }

  [[nodiscard]] TableUpdate update_of(const Array& weight, const Array* state) const {
    TableUpdate update{weight.view(), {}, static_cast<Optimizer>(spec_.fate), 0.3, 0.01};
    if (state != nullptr) update.state = state->view();
    return update;
  }

  TableSpec spec_;
  Array table_;
  std::optional<Array> state_;
  std::vector<Expected> expected_;
  std::vector<Array> results_;
};

struct TablesCase {
  [[nodiscard]] Failures run(std::span<const Target> targets) const {
    Random random(seed);
    std::vector<CaseTable> members;
    std::vector<Table> tables;
    std::vector<double> rows;
    std::vector<double> starts{0};
    for (const TableSpec& spec : specs) {
      tables.push_back(members.emplace_back(spec, options.mode == BagMode::max, random).table());
      const auto longest = random.pick<std::int64_t>({1, 3, longest_bag, longest_bag});
      for (std::int64_t bag = 0; bag < bags_each; ++bag) {
        for (std::int64_t left = random.below(longest + 1); left > 0; --left)
          rows.push_back(static_cast<double>(random.below(1 + random.below(spec.shape[0]))));
        starts.push_back(static_cast<double>(rows.size()));
      }
    }
    rows.resize(rows.size() + random.below(3), -7);  // in no bag
    const auto list = [&](const std::vector<double>& values) {
      return Array(index_type, {std::ssize(values)}, layout, [&](auto at) { return values[at]; });
    };
    const auto draw = [&](std::int64_t) { return random.between(-1, 2); };
    const DType dtype = embedding_bags_output_type(tables);
    const Array indices = list(rows);
    const Array offsets = list(starts);
    const Array weights(dtype, indices.view().shape, layout, draw);
    Bags bags{indices.view(), offsets.view()};
    if (is_weighted) bags.per_sample_weights = weights.view();
    const Array upstream(dtype, embedding_bags_output_shape(tables, bags), layout, draw);

    const auto exact = reference::embedding_bags(tables, bags, upstream.view(), options);
    for (std::size_t at = 0; at < members.size(); ++at) members[at].expect(exact.tables[at]);
    const Expected output(exact.output, dtype, sum_type(dtype, dtype));
    const Expected per_sample(exact.grad_per_sample_weights, dtype, sum_type(dtype, dtype));

    Judge judge;
    for (const Target& target : targets) {
      Array pooled(dtype, upstream.view().shape, layout);
      embedding_bags(tables, bags, pooled.view(), options, target.context);
      judge.check(target, "output", std::move(pooled), output);

      std::vector<Table> trained = tables;
      std::vector<TableGradient> each(members.size());
      for (std::size_t at = 0; at < members.size(); ++at)
        each[at] = members[at].prepare(trained[at]);
      Array grad_weights(dtype, indices.view().shape, layout);
      EmbeddingBagsGradients gradients{each};
      if (is_weighted) gradients.per_sample_weights = grad_weights.view();
      embedding_bags_backward(upstream.view(), trained, bags, gradients, options, target.context);
      for (std::size_t at = 0; at < members.size(); ++at)
        members[at].submit(judge, target, "table " + std::to_string(at));
      if (is_weighted)
        judge.check(target, "grad_per_sample_weights", std::move(grad_weights), per_sample);
    }
    return judge.failures();
  }

  std::uint64_t seed = 0;
  EmbeddingBagsOptions options{};
  std::vector<TableSpec> specs{};
  std::int64_t bags_each = 0;
  std::int64_t longest_bag = 0;
  DType index_type = DType::int64;
  bool is_weighted = false;
  Layout layout = Layout::contiguous;  // of all but the tables
};

// With `is_mixed`, only the first table is sure to have that type and that fate.
Case draw_tables_case(BagMode mode, DType dtype, Fate fate, bool is_mixed, Random& random) {
  TablesCase spec{random.bits(), {mode}};
  // Long ones have bags and rows that are cut into pieces, and lists that threads share.
  const bool is_long = random.below(6) == 0;
  spec.bags_each = is_long ? 20 : random.pick({0, 1, 9, 9, 40});
  spec.longest_bag = is_long ? 3500 : 40;
  for (std::int64_t left = random.pick({1, 3, 3, 5}); left > 0; --left) {
    const std::int64_t columns =
        is_long ? random.pick({1, 4, 10}) : random.pick({0, 1, 6, 16, 33, 64, 100, 300});
    TableSpec table{{random.pick({1, 9, 90}), columns}, dtype, 0, draw_table_layout(random), fate};
    if (is_mixed && !spec.specs.empty()) {
      table.fate = static_cast<Fate>(random.below(kFateNames.size()));
      if (dtype != DType::float64) {
        table.dtype = random.pick({DType::float16, DType::bfloat16, DType::float32});
        table.bits = random.pick({0, 0, 8, columns % 2 == 0 ? 4 : 8});
      }
      if (table.bits != 0) table.fate = Fate::none;
    }
    spec.specs.push_back(table);
  }
  spec.index_type = random.pick({DType::int64, DType::int32});
  spec.is_weighted = mode != BagMode::max && random.below(2) == 0;
  spec.layout = draw_table_layout(random);
  return {{"embedding_bags", factor("", name_of(mode)), factor("", name_of(dtype)),
           kFateNames.at(static_cast<int>(fate)), is_mixed ? "mixed" : "alike",
           "tables=" + std::to_string(spec.specs.size()), "bags=" + std::to_string(spec.bags_each),
           factor("indices=", name_of(spec.index_type)),
           spec.is_weighted ? "weighted" : "unweighted", factor("layout=", name_of(spec.layout))},
          [spec](std::span<const Target> targets) { return spec.run(targets); },
          is_long};
}

}  // namespace

std::vector<Case> tables_cases() {
  Random random(12);
  std::vector<Case> cases;
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (const Fate fate :
           {Fate::sgd, Fate::adagrad, Fate::rowwise_adagrad, Fate::dense, Fate::sparse}) {
        for (const bool is_mixed : {false, true, true})
          cases.push_back(draw_tables_case(mode, dtype, fate, is_mixed, random));
      }
    }
  }
  return cases;
}

}  // namespace gridwarp::conformance
