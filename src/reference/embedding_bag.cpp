#include "reference/embedding_bag.h"

#include <algorithm>
#include <cmath>

#include "reference/tables.h"

namespace gridwarp::reference {
namespace {

struct Member {
  std::int64_t position;
  std::int64_t row;
  double weight;
};

using Bag = std::vector<Member>;

// Fills in the integer results on the way.
std::vector<Bag> read_bags(const Bags& bags, std::int64_t count, std::int64_t rows,
                           const EmbeddingBagOptions& options, EmbeddingBagResults& results) {
  const std::vector<double> indices = Tensor(bags.indices).values;
  const std::vector<double> weights = bags.per_sample_weights
                                          ? Tensor(*bags.per_sample_weights).values
                                          : std::vector<double>(indices.size(), 1);
  std::vector<double> starts;
  if (bags.offsets) starts = Tensor(*bags.offsets).values;
  for (std::int64_t bag = 0; !bags.offsets && bag < count; ++bag) {
    starts.push_back(static_cast<double>(bag * bags.indices.shape[1]));
  }
  starts.push_back(static_cast<double>(indices.size()));

  std::vector<Bag> members(count);
  std::ranges::fill(results.offset2bag.values, -1);
  for (std::int64_t bag = 0; bag < count; ++bag) {
    for (auto at = std::llround(starts[bag]); at < std::llround(starts[bag + 1]); ++at) {
      results.offset2bag.values[at] = static_cast<double>(bag);
      const std::int64_t row = std::llround(indices[at]);
      if (options.padding_idx == row || options.padding_idx == row - rows) continue;
      members[bag].push_back({at, row, weights[at]});
      results.bag_size.values[bag] += 1;
      results.uses.values[row] += 1;
    }
  }
  return members;
}

}  // namespace

EmbeddingBagResults embedding_bag(const ConstView& weight, const Bags& bags,
                                  const ConstView& grad_output,
                                  const EmbeddingBagOptions& options) {
  const Sums entries = table_entries(weight, options.bits);
  const Tensor& table = entries.value;
  const Tensor upstream(grad_output);
  const std::int64_t count = upstream.shape[0];
  const std::int64_t columns = table.shape[1];
  EmbeddingBagResults results{
      Sums(upstream.shape),        Sums(table.shape),
      Sums(bags.indices.shape),    Tensor(Dims{element_count(bags.indices.shape)}),
      Tensor(Dims{count}),         Tensor(upstream.shape),
      Tensor(Dims{table.shape[0]})};
  const std::vector<Bag> members = read_bags(bags, count, table.shape[0], options, results);

  for (std::int64_t bag = 0; bag < count; ++bag) {
    if (members[bag].empty()) continue;
    const double share = options.mode == BagMode::mean ? 1 / results.bag_size.values[bag] : 1;
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t at = bag * columns + column;
      const auto value_of = [&](const Member& member) {
        return table.values[member.row * columns + column];
      };
      Bag pooled = members[bag];
      if (options.mode == BagMode::max) {
        Member winner = pooled[0];
        for (const Member& member : pooled) {
          if (value_of(member) > value_of(winner)) winner = member;
        }
        pooled = {winner};
        results.max_indices.values[at] = static_cast<double>(winner.row);
      }
      for (const Member& member : pooled) {
        const double frequency = options.scale_grad_by_freq ? results.uses.values[member.row] : 1;
        const std::int64_t entry = member.row * columns + column;
        const auto add_entry = [&](Sums& sums, std::int64_t index, double factor) {
          sums.add(index, factor * table.values[entry],
                   std::abs(factor) * entries.magnitude.values[entry]);
        };
        add_entry(results.output, at, share * member.weight);
        add_entry(results.grad_per_sample_weights, member.position, share * upstream.values[at]);
        const double gradient = share * member.weight * upstream.values[at] / frequency;
        results.grad_weight.add(entry, gradient, std::abs(gradient));
      }
    }
  }
  return results;
}

}  // namespace gridwarp::reference
