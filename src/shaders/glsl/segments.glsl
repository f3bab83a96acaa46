// The terms that an invocation reduces for one column, by way of the pieces of src/core/pieces.h.
// It reads the records `segments` and `terms`.

// The loose terms are [first, head_end) and [tail, end), and whole pieces lie between them.
struct Span {
  int first;
  int head_end;
  int tail;
  int end;
};

// Returns false if there is nothing to do for that piece.
bool find_span(int index, out Span span) {
  int bits = parameter(kPieceBits);
  if (!flag(kStage)) {
    int end = (index + 1) << bits;
    span = Span(index << bits, end, end, end);
    int segment = terms_field(span.first, kSegment);
    return segment >= 0 && segment == terms_field(end - 1, kSegment);
  }
  int first = segments_field(index, kFirst);
  int end = segments_field(index, kEnd);
  span = Span(first, min(((first + (1 << bits) - 1) >> bits) << bits, end), (end >> bits) << bits,
              end);
  span.tail = max(span.tail, span.head_end);
  return true;
}

// A piece is known by its first term.
bool is_piece(Span span, int at) { return at >= span.head_end && at < span.tail; }
int step_from(Span span, int at) {
  return at + (is_piece(span, at) ? 1 << parameter(kPieceBits) : 1);
}

// The row that a term reads, counted within the bound part of the operand, or else -1.
int bound_row(int at) {
  int row = terms_field(at, kTermRow) - parameter(kOperandOrigin);
  return uint(row) < uint(parameter(kOperandRows)) ? row : -1;
}
