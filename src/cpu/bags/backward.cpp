#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/bags/bag_terms.h"
#include "cpu/bags/integers.h"
#include "cpu/bags/pool.h"
#include "cpu/bags/row_terms.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

bool is_wanted(const GradientTarget& target) {
  return target.dense || target.sparse || target.update;
}

// Padding, and indices that are in no bag, get 0.
template <class Real>
void write_weight_gradient(const Pooling& pooling, const Real* products, const Sequence& target) {
  const std::int64_t in_bags = pooling.start_of(pooling.bags);
  visit_floating(target.dtype, [&](auto type) {
    using T = decltype(type);
    target.for_each<T>(target.size, [&](std::int64_t at, T& element) {
      const bool is_term = at < in_bags && (pooling.padding == kNoPadding ||
                                            pooling.indices.integer_at(at) != pooling.padding);
      element = narrow<T>(is_term ? *products++ : 0);
    });
  });
}

template <class Real>
class BagBackward {
 public:
  BagBackward(const Pooling& pooling, std::span<const PooledTable> tables,
              const Matrix& grad_output, const Machine& machine)
      : pooling_(pooling),
        tables_(tables),
        grad_output_(grad_output),
        machine_(machine),
        terms_(pooling, machine.threads) {}

  // In this order, all allocation and all reading of the tables come before any write.
  void run(const std::optional<Sequence>& max_indices, std::span<const GradientTarget> targets,
           const std::optional<Sequence>& grad_weights) {
    if (grad_output_.column_stride != 1 && terms_.segments().terms() > pooling_.bags)
      copy_upstream();
    Scratch<Real> products;
    if (grad_weights) products = term_products();
    if (std::ranges::any_of(targets, is_wanted)) {
      if (pooling_.mode == BagMode::max) find_winners(max_indices);
      sum_rows(targets, transpose(targets));
    }
    if (grad_weights) write_weight_gradient(pooling_, products.data(), *grad_weights);
  }

 private:
  [[nodiscard]] std::int64_t bags_each() const { return pooling_.bags / std::ssize(tables_); }

  [[nodiscard]] std::int64_t all_columns() const {
    return tables_.back().first_column + tables_.back().columns;
  }

  // Each row is read once for each term, and the kernels are quick only on adjacent columns. The
  // gradient of a plain sum of the output, whose strides are 0, needs this.
  void copy_upstream() {
    const Matrix given = grad_output_;
    const std::int64_t columns = all_columns();
    upstream_copy_ = Scratch<std::byte>(bags_each() * columns * given.element_size);
    grad_output_ = dense_matrix(upstream_copy_.data(), given.dtype, columns);
    const auto copy = [&](std::int64_t first, std::int64_t end) {
      visit_word(given.element_size, [&](auto word) {
        for (std::int64_t bag = first; bag < end; ++bag) {
          for (std::int64_t column = 0; column < columns; ++column)
            std::memcpy(grad_output_.at(bag, column), given.at(bag, column), sizeof(word));
        }
      });
    };
    for_each_chunk(bags_each(), machine_.threads, copy, terms_per_task(columns));
  }

  [[nodiscard]] Matrix upstream_of(std::int64_t table) const {
    return grad_output_.from_column(tables_[table].first_column);
  }

  // For each term, the product of its row of the table with its bag's upstream gradient.
  [[nodiscard]] Scratch<Real> term_products() const {
    const Segments<Real>& bags = terms_.segments();
    Scratch<Real> products(bags.terms());
    const auto multiply = [&](std::int64_t first, std::int64_t end) {
      std::int64_t table = -1;
      PoolJob<Real> job;
      bags.for_each_stretch(first, end, [&](auto bag, auto start, auto stop) {
        while (bag >= (table + 1) * job.segments.count) job = terms_.job(tables_, ++table);
        machine_.kernels.template in<Real>().bags.dot(job, upstream_of(table),
                                                      bag - table * job.segments.count, start, stop,
                                                      products.data());
        if (pooling_.mode != BagMode::mean) return;
        for (auto term = start; term < stop; ++term)
          products[term] /= static_cast<Real>(bags.size_of(bag));
      });
    };
    const auto widest = std::ranges::max(tables_, {}, &PooledTable::columns).columns;
    for_each_chunk(bags.terms(), machine_.threads, multiply, terms_per_task(widest));
    return products;
  }

  // The row that won each element of the output, as a dense matrix for each table in turn.
  void find_winners(const std::optional<Sequence>& given) {
    if (given) {
      given_winners_ = DenseIntegers(*given);
      given_winners_.read();
      winners_ = given_winners_.data();
      return;
    }
    found_winners_ = Scratch<std::int64_t>(bags_each() * all_columns());
    winners_ = found_winners_.data();
    std::vector<PoolJob<Real>> jobs;
    for (std::int64_t table = 0; table < std::ssize(tables_); ++table)
      jobs.emplace_back(terms_.job(tables_, table)).winners = winners_of(table);
    Pool<Real>(std::move(jobs), machine_).run();
  }

  [[nodiscard]] std::int64_t* winners_of(std::int64_t table) const {
    return winners_ == nullptr ? nullptr : winners_ + bags_each() * tables_[table].first_column;
  }

  // A table with more than a thread's share of the terms gets all threads. The others get one each.
  [[nodiscard]] std::vector<RowTerms<Real>> transpose(
      std::span<const GradientTarget> targets) const {
    const Threads& threads = machine_.threads;
    const std::int64_t terms = terms_.segments().terms();
    std::vector<RowTerms<Real>> by_row(tables_.size());
    const auto transpose_one = [&](std::int64_t table, const Threads& team) {
      by_row[table] = RowTerms<Real>(terms_.job(tables_, table).segments, pooling_.mode,
                                     tables_[table].rows, team);
    };
    std::vector<std::int64_t> small;
    for (std::int64_t table = 0; table < std::ssize(tables_); ++table) {
      if (!is_wanted(targets[table])) continue;
      const std::int64_t own = terms_.job(tables_, table).segments.terms();
      if (terms < kChunkElements || own * threads.count() >= terms) {
        transpose_one(table, threads);
      } else {
        small.push_back(table);
      }
    }
    threads.parallel_for(std::ssize(small), [&](std::int64_t task, int /*worker*/) {
      transpose_one(small[task], Threads::alone());
    });
    return by_row;
  }

  void sum_rows(std::span<const GradientTarget> targets,
                const std::vector<RowTerms<Real>>& by_row) const {
    // A row's frequency is the length of its segment.
    const Reduction summing = pooling_.scale_grad_by_freq ? Reduction::mean : Reduction::sum;
    std::vector<PoolJob<Real>> jobs;
    std::vector<SparseGradient> sparse(tables_.size());
    for (std::int64_t table = 0; table < std::ssize(tables_); ++table) {
      const GradientTarget& target = targets[table];
      if (!is_wanted(target)) continue;
      PoolJob<Real>& job = jobs.emplace_back(PoolJob<Real>{
          .reduction = pooling_.mode == BagMode::max ? Reduction::sum_where_won : summing,
          .segments = by_row[table].segments(),
          .columns = tables_[table].columns,
          .source = upstream_of(table),
          .keys = by_row[table].keys(),
          .target = target.dense.value_or(Matrix{}),
          .keyed_rows = target.dense ? tables_[table].rows : 0,
          .update = target.update ? &*target.update : nullptr,
          .won_by = winners_of(table)});
      if (!target.sparse) continue;
      sparse[table] = target.sparse(job.segments.count);
      job.target = sparse[table].values;
    }
    Pool<Real>(std::move(jobs), machine_).run();
    for (std::int64_t table = 0; table < std::ssize(tables_); ++table) {
      const RowTerms<Real>& used = by_row[table];
      fill_integers(sparse[table].rows, [&](std::int64_t at) { return used.keys()[at]; });
      if (const auto& count = sparse[table].used)
        fill_integers(*count, [&](std::int64_t /*at*/) { return used.segments().count; });
    }
  }

  const Pooling& pooling_;
  std::span<const PooledTable> tables_;
  Matrix grad_output_;
  Scratch<std::byte> upstream_copy_;
  const Machine& machine_;
  BagTerms<Real> terms_;
  DenseIntegers given_winners_{Sequence{}};
  Scratch<std::int64_t> found_winners_;
  std::int64_t* winners_ = nullptr;
};

}  // namespace

void embedding_bags_backward(const Pooling& pooling, std::span<const PooledTable> tables,
                             const Matrix& grad_output, const std::optional<Sequence>& max_indices,
                             std::span<const GradientTarget> targets,
                             const std::optional<Sequence>& grad_weights, const Machine& machine) {
  const auto run = [&]<class Real>(Real /*type*/) {
    BagBackward<Real>(pooling, tables, grad_output, machine)
        .run(max_indices, targets, grad_weights);
  };
  tables[0].matrix.dtype == DType::float64 ? run(double{}) : run(float{});
}

}  // namespace gridwarp::cpu
