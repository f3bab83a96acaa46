#include "cpu/sampling/sorted_copy.h"

#include <cstring>

#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {
namespace {

// Between consecutive points in `block` and their ranks in `sorted`. kCount is 0 for any count.
template <bool kIsOut, int kCount, class Real>
void permute(Rows<Real> block, int points, int channels, const std::uint32_t* ranks,
             Rows<Real> sorted) {
  const int bytes = (kCount > 0 ? kCount : channels) * int{sizeof(Real)};
  for (int point = 0; point < points; ++point) {
    Real* const ranked = sorted[ranks[point]];
    // For the bin's next points.
    prefetch_lines(reinterpret_cast<std::uintptr_t>(ranked + sorted.stride) + kCacheLine, bytes);
    std::memcpy(kIsOut ? block[point] : ranked, kIsOut ? ranked : block[point], bytes);
  }
}

template <bool kIsOut, class Real>
auto permute_for(int channels) {
  constexpr std::array kForFew{permute<kIsOut, 1, Real>, permute<kIsOut, 2, Real>,
                               permute<kIsOut, 3, Real>, permute<kIsOut, 4, Real>};
  return channels <= std::ssize(kForFew) ? kForFew.at(channels - 1) : permute<kIsOut, 0, Real>;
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
    Blocks(is_written == kIsOut ? 1 : 0, points, channels, block_points_for(channels, sizeof(Real)))
        .run(machine_.threads, [&](std::int64_t, const Run& run, int) {
          const Run in_array{first + run.first, run.count};
          for_each_slice(array, 0, 0, channels, kSlabChannels, [&](const Slice& slice) {
            ByPointBuffer<Real> buffer;
            const Rows<Real> rows =
                rows_by_point(slice, only(in_array), kernels.lanes, buffer.rows(slice.channels));
            if (!kIsOut && rows.data == buffer.data)
              kernels.read_by_point(slice, only(in_array), rows);
            permute_for<kIsOut, Real>(slice.channels)(rows, run.count, slice.channels,
                                                      ranks + run.first,
                                                      {sorted + slice.first_channel, channels});
            if (kIsOut) kernels.write_by_point(slice, only(in_array), rows);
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
