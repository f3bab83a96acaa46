// Adds to the gradient of a per-sample weight: a row of the table times a row of grad_output.
#version 450
#include "common.glsl"
#include "arrays.glsl"

RECORDS(readonly, terms, 1)
RECORDS(readonly, bags, 2)
INPUT(table, 3)
INPUT(upstream, 4)
OUTPUT(result, 5)

void main() {
  Element element;
  if (!find_element(element)) return;
  int bag = terms_field(element.x, kSegment);
  int row = terms_field(element.x, kTermRow) - parameter(kOperandOrigin);
  int upstream_row = bag - parameter(kTargetOrigin);
  if (uint(row) >= uint(parameter(kOperandRows)) ||
      uint(upstream_row) >= uint(parameter(kTargetRows)))
    return;
  float sum = 0.0;
  for (int column = 0; column < parameter(kColumns); ++column) {
    sum += table_real(offset_at(table_slot, row, column)) *
           upstream_real(offset_at(upstream_slot, upstream_row, column));
  }
  set_result_real(field_of(result_slot, kBase) + element.x,
                  flag(kIsMean) ? sum / float(bags_field(bag, kCount)) : sum);
}
