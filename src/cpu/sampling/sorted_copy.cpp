#include "cpu/sampling/sorted_copy.h"

#include <cstring>

#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {
namespace {

// Between consecutive points in `block` and their ranks in `sorted`. kCount is 0 for any count.
template <bool kIsOut, int kCount, class Real>
void permute(Real* block, int points, int channels, const std::uint32_t* ranks, Real* sorted,
             std::int64_t stride) {
  const int count = kCount > 0 ? kCount : channels;
  for (int point = 0; point < points; ++point, block += count) {
    Real* const ranked = sorted + ranks[point] * stride;
    prefetch(reinterpret_cast<std::uintptr_t>(ranked + stride) +
             kCacheLine);  // for the bin's next points
    std::memcpy(kIsOut ? block : ranked, kIsOut ? ranked : block, count * sizeof(Real));
  }
}

template <bool kIsOut, class Real>
auto permute_for(int channels) {
  constexpr std::array kForFew{permute<kIsOut, 1, Real>, permute<kIsOut, 2, Real>,
                               permute<kIsOut, 3, Real>, permute<kIsOut, 4, Real>};
  if (channels <= std::ssize(kForFew)) return kForFew.at(channels - 1);
  return channels == kGroupChannels ? permute<kIsOut, kGroupChannels, Real>
                                    : permute<kIsOut, 0, Real>;
}

// Whole lines, so that each array starts on one.
template <class Real>
std::int64_t room_for(std::int64_t elements) {
  constexpr std::int64_t kLine = kCacheLine / sizeof(Real);
  return divide_up(elements, kLine) * kLine;
}

}  // namespace

template <class Real>
SortedCopy<Real>::SortedCopy(Call call, std::int64_t most_points, const Machine& machine)
    : machine_(machine) {
  std::int64_t room = 0;
  call.for_each_point_array([&](PointArray& /*array*/, std::int64_t channels, bool /*is_written*/) {
    room += room_for<Real>(most_points * channels);
  });
  memory_ = Scratch<Real>(room);
}

template <class Real>
template <bool kIsOut>
Call SortedCopy<Real>::copy(Call call, std::int64_t first, std::int64_t end,
                            const std::uint32_t* ranks) const {
  const RowKernels<Real>& kernels = machine_.kernels.in<Real>().rows;
  const std::int64_t points = call.sampling.points = end - first;
  Real* sorted = memory_.data();
  call.for_each_point_array([&](PointArray& array, std::int64_t channels, bool is_written) {
    Blocks(is_written == kIsOut ? 1 : 0, points, channels)
        .run(machine_.threads, [&](std::int64_t, const Run& run, int) {
          RowBuffer<Real, kGroupChannels> buffer;
          alignas(kCacheLine) Real block[kBlockPoints * kGroupChannels];
          const Run in_array{first + run.first, run.count};
          const Run in_block{0, run.count};
          for_each_group(channels, [&](std::int64_t channel, int count) {
            const Slice slice{array, 0, channel, count};
            const PointArray interleaved =
                interleaved_array(block, kDTypeOf<Real>, 1, run.count, count);
            const Slice own{interleaved, 0, 0, count};
            if (!kIsOut)
              kernels.write(own, only(in_block),
                            kernels.read(slice, only(in_array), buffer.rows()));
            permute_for<kIsOut, Real>(count)(block, run.count, count, ranks + run.first,
                                             sorted + channel, channels);
            if (kIsOut) {
              const Rows<Real> rows = rows_for(slice, only(in_array), kernels.lanes, buffer.rows());
              kernels.write(slice, only(in_array), kernels.read(own, only(in_block), rows));
            }
          });
        });
    array = interleaved_array(sorted, kDTypeOf<Real>, 1, points, channels);
    sorted += room_for<Real>(points * channels);
  });
  return call;
}

template <class Real>
Call SortedCopy<Real>::copy_in(const Call& call, std::int64_t first, std::int64_t end,
                               const std::uint32_t* ranks) const {
  return copy<false>(call, first, end, ranks);
}

template <class Real>
void SortedCopy<Real>::copy_out(const Call& call, std::int64_t first, std::int64_t end,
                                const std::uint32_t* ranks) const {
  copy<true>(call, first, end, ranks);
}

template class SortedCopy<float>;
template class SortedCopy<double>;

}  // namespace gridwarp::cpu
