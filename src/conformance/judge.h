// Judges what the targets of one case produce.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "conformance/array.h"
#include "conformance/cases.h"
#include "conformance/tolerance.h"

namespace gridwarp::conformance {

class Judge {
 public:
  // The first of a family is held to the reference, and the others to the first.
  void check(const Target& target, const std::string& what, Array result,
             const Expected& expected) {
    const auto first = firsts_.find({target.family, what});
    if (first != firsts_.end()) {
      if (!result.has_same_bytes(first->second)) {
        fail(target, what, "differs from the first run on " + target.family);
      }
      return;
    }
    if (!result.guard_is_intact()) fail(target, what, "wrote outside the array");
    if (const std::string mismatch = expected.mismatch(result.view()); !mismatch.empty()) {
      fail(target, what, mismatch);
    }
    if (!target.family.empty()) firsts_.emplace(std::pair(target.family, what), std::move(result));
  }

  [[nodiscard]] const Failures& failures() const { return failures_; }

 private:
  void fail(const Target& target, const std::string& what, const std::string& why) {
    failures_.push_back(target.name + ": " + what + ": " + why);
  }

  std::map<std::pair<std::string, std::string>, Array> firsts_;
  Failures failures_;
};

}  // namespace gridwarp::conformance
