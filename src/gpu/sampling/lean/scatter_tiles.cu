// Backward, where a block sums its part of the input gradient in a tile of shared memory. It then
// makes one global atomic for every four pixels, in place of one for each tap.
//
// The tile has a constant shape, and is centred on the box of the block's middle point. A
// grid can point anywhere, so a point whose box is not all in the tile goes to global memory.
#include <bit>

#include "gpu/sampling/lean/backward_job.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// The tile has room for a patch at unit scale to be turned or sheared. Its rows are padded, so that
// the rows that one warp reaches lie in different banks.
template <int kRank>
struct TileShape;

template <>
struct TileShape<2> {
  static constexpr PerAxis<int> kPatch{16, 16, 1};
  static constexpr int kWidth = 32, kHeight = 24, kDepth = 1, kRowPitch = 48;
};

template <>
struct TileShape<3> {
  static constexpr PerAxis<int> kPatch{8, 8, 4};
  static constexpr int kWidth = 16, kHeight = 12, kDepth = 8, kRowPitch = 24;
};

// The tile holds kChunk channels at a time.
template <class T, int kRank, class Filter, int kChunk>
struct ScatterTiles {
  using Job = LeanBackward<T, kRank, Filter>;
  using Taps = typename Job::Taps;
  using Shape = TileShape<kRank>;
  using Sums = Pack<float, kPackWidth>;
  static constexpr int kLeastBlocks = Taps::kCorners * kChunk > 12 ? 3 : 4;
  static constexpr int kLayerSize = Shape::kRowPitch * Shape::kHeight * Shape::kDepth;
  static constexpr int kRowPacks = Shape::kWidth / kPackWidth;
  static constexpr int kLayerPacks =
      kRowPacks * Shape::kHeight * Shape::kDepth;  // less the padding

  struct Shared {
    alignas(Sums) float sums[kChunk * kLayerSize];
    typename Locator<kRank, Filter>::Shared matrix;
    int origin[kRank];  // the pixel of sums[0], which may be outside the image
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    typename Job::Cursor cursor = job.start(thread, thread.index, shared.matrix);
    if (thread.index == middle) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        const int centred = cursor.box.first[axis] + Filter::kLeadingTaps - side(axis) / 2;
        // x goes to the nearest multiple of 4, so that the tile's packs are the gradient's.
        shared.origin[axis] = axis == 0 ? (centred + kPackWidth / 2) & -kPackWidth : centred;
      }
    }
    for_each_pack(thread, [&](const int(&)[kRank], int index) GRIDWARP_INLINE_LAMBDA {
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kChunk; ++channel)
        store_pack(&shared.sums[channel * kLayerSize + index], Sums{});
    });
    int plane = 0;  // the offset of the chunk's first channel
    for_each_chunk<kChunk>(job.channels, [&](auto count) GRIDWARP_INLINE_LAMBDA {
      float values[decltype(count)::value];
      job.read(cursor, values);
      __syncthreads();
      if (cursor.corners != 0) scatter(cursor, values, plane, shared);
      __syncthreads();
      flush<decltype(count)::value>(thread, cursor.item, plane, shared);
      plane += count * job.sums.channel_stride;
    });
    job.write_slopes(thread, cursor);
  }

  GRIDWARP_DEVICE static constexpr int side(int axis) {
    return axis == 0 ? Shape::kWidth : axis == 1 ? Shape::kHeight : Shape::kDepth;
  }

  // The tile also takes the corners that are outside the image, which saves a test for each.
  template <int kCount>
  GRIDWARP_DEVICE void scatter(const typename Job::Cursor& cursor, const float (&values)[kCount],
                               int plane, Shared& shared) const {
    constexpr int kStrides[] = {1, Shape::kRowPitch, Shape::kRowPitch * Shape::kHeight};
    bool is_held = true;
    int index = 0;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const int step = cursor.box.first[axis] - shared.origin[axis];
      is_held = is_held &&
                static_cast<unsigned>(step) <= static_cast<unsigned>(side(axis) - Filter::kTaps);
      index += step * kStrides[axis];
    }
    if (is_held) {
      Job::scatter(cursor, values, Taps::kAllCorners, &shared.sums[index], kStrides, kLayerSize);
    } else {
      Job::scatter(cursor, values, unhoisted(cursor.corners), job.sums.data + (cursor.sums + plane),
                   job.sums.stride, job.sums.channel_stride);
    }
  }

  // Calls visit(pixel within the tile, index in a layer) for this thread's share of the packs of a
  // layer.
  template <class Visit>
  GRIDWARP_DEVICE static void for_each_pack(const Thread& thread, const Visit& visit) {
    GRIDWARP_NO_UNROLL
    for (unsigned pack = thread.index; pack < unsigned{kLayerPacks}; pack += thread.block_size) {
      const auto row = static_cast<int>(pack / kRowPacks);
      int at[kRank] = {static_cast<int>(pack % kRowPacks) * kPackWidth, row};
      if constexpr (kRank == 3) at[1] = row % Shape::kHeight, at[2] = row / Shape::kHeight;
      visit(at, row * Shape::kRowPitch + at[0]);
    }
  }

  // Adds the part of the tile that is inside the image to the gradient, and leaves that part clear.
  template <int kCount>
  GRIDWARP_DEVICE void flush(const Thread& thread, int item, int plane, Shared& shared) const {
    const Planes<float>& gradient = job.sums;
    for_each_pack(thread, [&](const int(&at)[kRank], int index) GRIDWARP_INLINE_LAMBDA {
      int pixel[kRank];
      // Only the first pixel is tested. Packs are aligned, so none straddles the start of a row.
      bool is_inside = true;
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        pixel[axis] = shared.origin[axis] + at[axis];
        is_inside = is_inside && job.locator.is_inside(pixel[axis], axis);
      }
      if (!is_inside) return;
      const int offset = gradient.offset_of(item, pixel) + plane;
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kCount; ++channel) {
        float* const from = &shared.sums[channel * kLayerSize + index];
        const Sums sums = load_pack<kPackWidth>(from);
        if (is_clear(sums)) continue;
        store_pack(from, Sums{});
        add_pack(gradient.data + (offset + channel * gradient.channel_stride), pixel[0], sums);
      }
    });
  }

  GRIDWARP_DEVICE static bool is_clear(const Sums& sums) {
    std::uint32_t bits = 0;
    GRIDWARP_UNROLL
    for (const float sum : sums.at) bits |= std::bit_cast<std::uint32_t>(sum);
    return bits == 0;
  }

  GRIDWARP_DEVICE void add_pack(float* to, int x, const Sums& sums) const {
    if (has_aligned_rows) return atomic_add_four(to, sums.at);
    GRIDWARP_UNROLL
    for (int k = 0; k < kPackWidth; ++k) {
      if (sums.at[k] != 0 && job.locator.is_inside(x + k, 0))
        atomicAdd(to + k * job.sums.stride[0], sums.at[k]);
    }
  }

  Job job;
  int middle;
  bool has_aligned_rows;  // every four pixels along x are one pack
};

}  // namespace

void backward_by_tiles(Queue& queue, const SamplingCall& call) {
  with_lean_chunk(call, [&]<class T, int kRank, class Filter, int kChunk>() {
    const LeanBackward<T, kRank, Filter> job(call, {TileShape<kRank>::kPatch});
    const bool has_aligned_rows = has_packs(call.grad_input.value_or(Strided{}), 0);
    queue.launch(
        ScatterTiles<T, kRank, Filter, kChunk>{job, job.patches.middle(), has_aligned_rows},
        job.patches.blocks(), job.patches.block_size());
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
