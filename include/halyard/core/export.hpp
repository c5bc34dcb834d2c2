#pragma once

// The library is built with hidden visibility; this marks what it exports.
#define HALYARD_API __attribute__((visibility("default")))
