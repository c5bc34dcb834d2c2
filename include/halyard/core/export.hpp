#pragma once

// The library is built with hidden visibility; this marks what it exports.
#define HALYARD_API [[gnu::visibility("default")]]
