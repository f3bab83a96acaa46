// Parameters, and which element an invocation has.
#include "parameters.h"

layout(local_size_x = 64) in;

layout(constant_id = 0) const int kRank = 2;
layout(constant_id = 1) const int kTaps = 2;
layout(constant_id = 2) const int kAllFloat32 = 0;

layout(binding = 0, std140) uniform Parameters { ivec4 words[24]; }
parameters;

// Read once, at the start, and with constant places only: then the unused ones cost nothing, and no
// loop reads one again.
ivec4 known[18];

void read_six(int first) {
  known[first] = parameters.words[first];
  known[first + 1] = parameters.words[first + 1];
  known[first + 2] = parameters.words[first + 2];
  known[first + 3] = parameters.words[first + 3];
  known[first + 4] = parameters.words[first + 4];
  known[first + 5] = parameters.words[first + 5];
}

int parameter(int place) { return known[place >> 2][place & 3]; }
int parameter_at_run_time(int place) { return parameters.words[place >> 2][place & 3]; }

bool flag(int place) { return parameter(place) != 0; }
float real_parameter(int place) { return intBitsToFloat(parameter(place)); }

// By bits, since a compiler may assume that there is no NaN or infinity.
bool is_finite(float value) { return (floatBitsToInt(value) & 0x7FFFFFFF) < 0x7F800000; }
bool is_nan(float value) { return (floatBitsToInt(value) & 0x7FFFFFFF) > 0x7F800000; }

// Returns the remainder, and leaves the quotient.
int split(inout int number, int divisor) {
  int whole = number;
  number = int(uint(whole) / uint(divisor));
  return whole - number * divisor;
}

struct Place {
  int x;
  int y;
  int z;
  int channel;
  int item;
};

// Every shader starts with this. It returns false for the spare invocations of the last groups.
bool find_place(out Place place) {
  read_six(0);
  read_six(6);
  read_six(12);
  int rest = int(gl_GlobalInvocationID.y * gl_NumWorkGroups.x * 64u + gl_GlobalInvocationID.x);
  bool channels_first = flag(kChannelsFirst);
  int channel = split(rest, channels_first ? parameter(kSize + kChannel) : 1);
  place.x = split(rest, parameter(kSize));
  place.y = split(rest, parameter(kSize + 1));
  place.z = split(rest, parameter(kSize + 2));
  place.channel = channel + split(rest, channels_first ? 1 : parameter(kSize + kChannel));
  place.item = rest;
  return rest < parameter(kSize + kItem);
}
