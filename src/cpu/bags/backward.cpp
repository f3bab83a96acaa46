#include <algorithm>

#include "cpu/bags/bag_terms.h"
#include "cpu/bags/integers.h"
#include "cpu/bags/pool.h"
#include "cpu/bags/row_terms.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

// The row that won each element of the output, as given or found again.
template <class Real>
class Winners {
 public:
  Winners(const Pooling& pooling, const BagTerms<Real>& terms, const std::optional<Sequence>& given,
          const Machine& machine) {
    if (pooling.mode != BagMode::max) return;
    if (given) {
      given_.emplace(*given).read();
      return;
    }
    found_ = Scratch<std::int64_t>(pooling.bags * pooling.columns);
    PoolJob<Real> job = terms.job(pooling);
    job.winners = found_.data();
    Pool<Real>(job, machine).run();
  }

  [[nodiscard]] const std::int64_t* data() const { return given_ ? given_->data() : found_.data(); }

 private:
  std::optional<DenseIntegers> given_;
  Scratch<std::int64_t> found_;
};

template <class Real>
void table_gradient(const Pooling& pooling, const BagTerms<Real>& terms, const Matrix& grad_output,
                    const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
                    const Machine& machine) {
  const Winners<Real> winners(pooling, terms, max_indices, machine);
  const RowTerms<Real> by_row(pooling, terms.segments(), gradients.table.has_value(),
                              machine.threads);
  std::optional<SparseGradient> sparse;
  if (!gradients.table) sparse = gradients.sparse_table(by_row.segments().count);

  // A row's frequency is the length of its segment.
  const Reduction summing = pooling.scale_grad_by_freq ? Reduction::mean : Reduction::sum;
  Pool<Real>({.reduction = pooling.mode == BagMode::max ? Reduction::sum_where_won : summing,
              .segments = by_row.segments(),
              .columns = pooling.columns,
              .source = grad_output,
              .target = sparse ? sparse->values : gradients.table.value_or(Matrix{}),
              .won_by = winners.data(),
              .keys = by_row.keys()},
             machine)
      .run();
  if (sparse) fill_integers(sparse->rows, [&](std::int64_t at) { return by_row.keys()[at]; });
}

// For each term, the product of its row of the table with its bag's upstream gradient.
template <class Real>
Scratch<Real> term_products(const Pooling& pooling, const BagTerms<Real>& terms,
                            const Matrix& grad_output, const Machine& machine) {
  const Segments<Real>& bags = terms.segments();
  Scratch<Real> products(bags.terms());
  const PoolJob<Real> job = terms.job(pooling);
  const std::int64_t task_terms = terms_per_task(pooling.columns);
  machine.threads.parallel_for(
      divide_up(bags.terms(), task_terms), [&](std::int64_t task, int /*worker*/) {
        std::int64_t first = task * task_terms;
        const std::int64_t end = std::min(first + task_terms, bags.terms());
        std::int64_t bag =
            std::upper_bound(bags.starts, bags.starts + bags.count, first) - bags.starts - 1;
        for (; first < end; first = bags.starts[++bag]) {
          const std::int64_t stop = std::min(bags.starts[bag + 1], end);
          machine.kernels.in<Real>().bags.dot(job, grad_output, bag, first, stop, products.data());
          if (pooling.mode != BagMode::mean) continue;
          for (auto term = first; term < stop; ++term)
            products[term] /= static_cast<Real>(bags.size_of(bag));
        }
      });
  return products;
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
void backward(const Pooling& pooling, const Matrix& grad_output,
              const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
              const Machine& machine) {
  // In this order, all allocation comes before any write.
  const BagTerms<Real> terms(pooling);
  Scratch<Real> products;
  if (gradients.weights) products = term_products(pooling, terms, grad_output, machine);
  if (gradients.table || gradients.sparse_table) {
    table_gradient(pooling, terms, grad_output, max_indices, gradients, machine);
  }
  if (gradients.weights) write_weight_gradient(pooling, products.data(), *gradients.weights);
}

}  // namespace

void embedding_bag_backward(const Pooling& pooling, const Matrix& grad_output,
                            const std::optional<Sequence>& max_indices,
                            const PoolingGradients& gradients, const Machine& machine) {
  (pooling.table.dtype == DType::float64 ? backward<double> : backward<float>)(pooling, grad_output,
                                                                               max_indices,
                                                                               gradients, machine);
}

}  // namespace gridwarp::cpu
