// What the operating system says about this process.
#pragma once

namespace gridwarp::cpu {

// Whether this process came from fork() with no exec() since.
bool is_forked_child();

}  // namespace gridwarp::cpu
