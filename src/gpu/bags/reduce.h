// Reduces each segment to one row, in a fixed order and with no atomics.
//
// A reducer holds what one lane has seen of kWidth columns. It can add() a Batch, give a partial()
// result, merge() another's, and finish().
#pragma once

#include "gpu/bags/teams.h"

namespace gridwarp::GRIDWARP_GPU {

// A lane asks for kInFlight rows before it uses the first, to hide the wait for memory.
template <template <class, int> class ReducerOf, class T, int kWidth, int kInFlight, class Segments>
struct Reduce {
  using Real = RealFor<T>;
  using Reducer = ReducerOf<T, kWidth>;
  using Partial = typename Reducer::Partial;
  // As many blocks as fit without spills. bfloat16 is widened as it is loaded, which takes more
  // registers.
  static constexpr int kLeastBlocks = [] {
    constexpr bool kIsDeep = kWidth * kInFlight > 16;
    if (sizeof(T) == 8) return 1;
    if (Reducer::kIsLarge || (kIsDeep && std::is_same_v<T, BFloat16>)) return 2;
    return kIsDeep || sizeof(T) == 2 || Segments::kHasLosers ? 3 : 4;
  }();
  // In a turn, each lane of a team looks up one term. The block shares a segment that takes more.
  static constexpr int kLongSegmentTurns = 16;

  enum class Stage : std::uint8_t { whole, pieces, after_pieces };

  struct Shared {
    Segment long_segments[kBlockThreads / kSmallestTeam];
    Partial partials[kBlockThreads];
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const TeamLane lane = teams.lane_of(thread);
    if (stage != Stage::pieces) segments.prepare(thread, threads);
    const Segment segment =
        stage == Stage::pieces ? piece(lane.number) : segments.find(lane.number);
    const bool is_long =
        stage == Stage::whole && segment.end - segment.first > kLongSegmentTurns * teams.size();
    if (stage == Stage::whole && lane.lane == 0)
      shared.long_segments[lane.team] = is_long ? segment : no_segment();
    reduce_alone(thread, lane, is_long ? no_segment() : segment);
    if (stage == Stage::whole && any_in_block(is_long)) reduce_together(thread, lane, shared);
  }

  GRIDWARP_DEVICE void reduce_alone(const Thread& thread, const TeamLane& lane,
                                    const Segment& segment) const {
    Reducer reducer;
    // One copy of the inner loop serves the terms before the whole pieces, and those after them.
    GRIDWARP_NO_UNROLL
    for (int part = 0; part < (stage == Stage::after_pieces ? 2 : 1); ++part) {
      const Segment middle = whole_pieces_of(segment);
      add_terms(thread, lane,
                {part == 0 ? segment.first : middle.end, part == 0 ? middle.first : segment.end,
                 segment.owner},
                reducer);
    }
    if (stage == Stage::after_pieces) add_pieces(lane, whole_pieces_of(segment), reducer);
    merge_readers(thread, reducer);
    if (segment.owner != kNone && lane.reader == 0) write(lane, segment, reducer);
  }

  // Each long segment is cut into a piece for every team of the block.
  GRIDWARP_DEVICE void reduce_together(const Thread& thread, const TeamLane& lane,
                                       Shared& shared) const {
    GRIDWARP_NO_UNROLL
    for (int team = 0; team < teams.per_block(); ++team) {
      const Segment& segment = shared.long_segments[team];
      if (segment.owner == kNone) continue;
      const std::int64_t size =
          divide_up(segment.end - segment.first, kBlockThreads) * teams.size();
      const std::int64_t first = segment.first + lane.team * size;
      Reducer reducer;
      add_terms(thread, lane, {first, lesser(segment.end, first + size), segment.owner}, reducer);
      merge_readers(thread, reducer);
      shared.partials[thread.index] = reducer.partial();
      __syncthreads();
      if (lane.team == 0 && lane.reader == 0) {
        GRIDWARP_NO_UNROLL
        for (int from = lane.lane + teams.size(); from < kBlockThreads; from += teams.size())
          reducer.merge(shared.partials[from]);
        write(lane, segment, reducer);
      }
      __syncthreads();
    }
  }

  // A piece counts only if it lies within one segment.
  [[nodiscard]] GRIDWARP_DEVICE Segment piece(std::int64_t number) const {
    const std::int64_t first = number << piece_bits;
    const std::int64_t end = (number + 1) << piece_bits;
    const std::int64_t owner = end <= job.terms ? segments.owner_of(first, end - 1) : kNone;
    return owner == kNone ? no_segment() : Segment{first, end, owner};
  }

  // The terms that the first launch has reduced: the segment, rounded inward to whole pieces. If
  // there are none, the result is empty and at the segment's end.
  [[nodiscard]] GRIDWARP_DEVICE Segment whole_pieces_of(const Segment& segment) const {
    const std::int64_t size = std::int64_t{1} << piece_bits;
    const Segment middle{(segment.first + size - 1) & -size, segment.end & -size, segment.owner};
    return stage == Stage::after_pieces && middle.first < middle.end
               ? middle
               : Segment{segment.end, segment.end, segment.owner};
  }

  // Each lane looks up one term, and the readers then take those in turn. The teams of a warp keep
  // in step, since they shuffle.
  GRIDWARP_DEVICE void add_terms(const Thread& thread, const TeamLane& lane, Segment rest,
                                 Reducer& reducer) const {
    GRIDWARP_NO_UNROLL
    for (; any_in_warp(rest.first < rest.end); rest.first += teams.size()) {
      const auto count = static_cast<int>(
          greater<std::int64_t>(lesser<std::int64_t>(rest.end - rest.first, teams.size()), 0));
      Term<Real> own{kNone, 0};
      if (lane.lane < count)
        own = segments.term(rest.first + lane.lane, rest, lane.is_in_first_group);
      const std::uintptr_t row = own.row == kNone ? 0 : address_of(own.row);
      int next = lane.reader;
      GRIDWARP_NO_UNROLL
      for (; any_in_warp(next < count); next += kInFlight * teams.readers())
        reducer.add(read_batch(thread, lane, own, row, rest.first, next));
    }
  }

  // Lane k of the team has looked up term first + k: that is `own`, and `row` is its address. This
  // lane reads the rows of terms first + next + i * readers(), whose addresses it gets by shuffle.
  [[nodiscard]] GRIDWARP_DEVICE Batch<T, kWidth, kInFlight> read_batch(
      const Thread& thread, const TeamLane& lane, const Term<Real>& own, std::uintptr_t row,
      std::int64_t first, int next) const {
    Batch<T, kWidth, kInFlight> batch{first + next, teams.readers(), 0, {}, {}};
    const bool has_column = lane.column < job.columns;
    const std::int64_t column_bytes =
        has_column
            ? lane.column * (kWidth > 1 ? 1 : job.operand.column_stride) * std::int64_t{sizeof(T)}
            : 0;
    GRIDWARP_UNROLL
    for (int which = 0; which < kInFlight; ++which, next += batch.step) {
      const int holder = thread.index - lane.lane + next;
      const std::uintptr_t address = shuffle(row, holder);
      const Real factor = shuffle(own.factor, holder);
      bool counts = next < teams.size() && address != 0;
      if constexpr (Segments::kHasLosers) {
        const std::int64_t number = shuffle(own.row, holder);
        counts = counts && has_column &&
                 !segments.has_lost(first + next, job.flat_index(number, lane.column));
      }
      batch.present |= counts ? 1U << which : 0;
      batch.factors[which] = counts ? factor : 0;
      if (counts && has_column)
        batch.rows[which] =
            read_only_pack<kWidth>(reinterpret_cast<const T*>(address + column_bytes));
    }
    return batch;
  }

  // Never 0, which stands for no row. An operand with no columns may have no data.
  [[nodiscard]] GRIDWARP_DEVICE std::uintptr_t address_of(std::int64_t row) const {
    return job.columns == 0 ? 1
                            : reinterpret_cast<std::uintptr_t>(element_of<T>(job.operand, row, 0));
  }

  GRIDWARP_DEVICE void add_pieces(const TeamLane& lane, const Segment& middle,
                                  Reducer& reducer) const {
    if (lane.column >= job.columns && lane.column > 0) return;
    for (std::int64_t number = (middle.first >> piece_bits) + lane.reader;
         number < middle.end >> piece_bits; number += teams.readers()) {
      reducer.merge(*partial_of(number, lane.column));
    }
  }

  // Afterwards reader 0 has the whole team's result.
  GRIDWARP_DEVICE void merge_readers(const Thread& thread, Reducer& reducer) const {
    GRIDWARP_NO_UNROLL
    for (int distance = teams.reader_size(); distance < teams.size(); distance *= 2)
      reducer.merge(shuffle(reducer.partial(), thread.index ^ distance));
  }

  GRIDWARP_DEVICE void write(const TeamLane& lane, const Segment& segment,
                             const Reducer& reducer) const {
    if (stage == Stage::pieces) {
      if (lane.column < job.columns || lane.column == 0)
        *partial_of(segment.first >> piece_bits, lane.column) = reducer.partial();
      return;
    }
    if (lane.column == 0) segments.note_size(segment, reducer.partial().size);
    if (lane.column >= job.columns) return;
    const Pack<T, kWidth> result = reducer.finish(options, job, segments, segment, lane.column);
    if (job.target.data == nullptr) return;
    T* const to = element_of<T>(job.target, segments.target_of(segment), lane.column);
    if (target_has_packs) return store_pack(to, result);
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) to[k * job.target.column_stride] = result.at[k];
  }

  // With no columns there is still one, for the size.
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t partials_per_piece() const {
    return job.columns == 0 ? 1 : job.columns / kWidth;
  }

  [[nodiscard]] GRIDWARP_DEVICE Partial* partial_of(std::int64_t number,
                                                    std::int64_t column) const {
    return partials + number * partials_per_piece() + column / kWidth;
  }

  void launch(Queue& queue) {
    if (queue.note(choose(job, segments.count, queue)) == Strategy::pieces) {
      const std::int64_t pieces = job.terms >> piece_bits;
      partials = queue.take<Partial>(pieces * partials_per_piece());
      Reduce first = *this;
      first.stage = Stage::pieces;
      first.teams = Teams(job.columns, kWidth, std::int64_t{1} << piece_bits);
      queue.launch(first, first.teams.blocks_for(pieces));
      stage = Stage::after_pieces;
    }
    const std::int64_t blocks = std::max<std::int64_t>(teams.blocks_for(segments.count), 1);
    threads = blocks * kBlockThreads;
    queue.launch(*this, blocks);
  }

  Reduction job;
  Segments segments;
  typename Reducer::Options options;
  Teams teams;
  bool target_has_packs;
  int piece_bits;
  Stage stage = Stage::whole;
  Partial* partials = nullptr;
  std::int64_t threads = 0;  // of the last launch
};

template <template <class, int> class ReducerOf, class T, class Segments, class Options>
void reduce_stripe(Queue& queue, const Reduction& job, const Segments& segments,
                   const Options& options) {
  const std::int64_t length = divide_up(job.terms, std::max<std::int64_t>(segments.count, 1));
  const auto launch = [&]<int kWidth, int kInFlight>() {
    // A piece's result is quicker to merge than a term is to look up, so pieces are small here.
    Reduce<ReducerOf, T, kWidth, kInFlight, Segments>{
        job,
        segments,
        options,
        Teams(job.columns, kWidth, length),
        has_packs(strided_rows(job.target, job.columns)),
        std::max(piece_bits(job.terms) - 2, 6)}
        .launch(queue);
  };
  if constexpr (!Segments::kHasLosers) {
    // Short segments gain more from many warps, and so from few registers, than from many rows.
    if (has_packs(strided_rows(job.operand, job.columns))) {
      if (length < kShortSegment) return launch.template operator()<kPackWidth, 4>();
      return launch.template operator()<kPackWidth, sizeof(T) < 8 ? 8 : 4>();
    }
  }
  launch.template operator()<1, 8>();
}

// With no columns there is still one launch, which checks the indices and counts the terms.
template <template <class, int> class ReducerOf, class T, class Segments, class Options>
void reduce(Queue& queue, const Reduction& job, const Segments& segments, const Options& options) {
  for (std::int64_t first = 0; first == 0 || first < job.all_columns; first += kStripeColumns)
    reduce_stripe<ReducerOf, T>(queue, job.stripe(first), segments, options);
}

}  // namespace gridwarp::GRIDWARP_GPU
