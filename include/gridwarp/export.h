#pragma once

#if defined(__GNUC__)
#define GRIDWARP_API __attribute__((visibility("default")))
#else
#define GRIDWARP_API
#endif
