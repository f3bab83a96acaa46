// The one list of cases that every back end must pass. The tests and `gridwarp check` both run it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gridwarp/context.h"

namespace gridwarp::conformance {

// One way to run the operators.
struct Target {
  std::string name;
  std::string family;  // targets of one family must agree bit for bit
  std::shared_ptr<Executor> executor;
  Context context;
};

using Failures = std::vector<std::string>;

inline std::string factor(const char* key, std::string_view value) {
  return key + std::string(value);
}

struct Case {
  std::vector<std::string> factors;  // what it is a combination of; the first is the operator
  std::function<Failures(std::span<const Target>)> run;
  bool is_slow = false;

  [[nodiscard]] std::string name() const;
};

// Each instruction set of this machine, on 1, 2 and 7 threads.
std::vector<Target> all_targets();

std::vector<Case> all_cases();

// Fewer cases that still hold every pair of factors that the whole list does.
std::vector<Case> pairwise_subset(const std::vector<Case>& cases);

}  // namespace gridwarp::conformance
