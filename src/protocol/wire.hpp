#pragma once

#include <boost/endian/conversion.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "memory/piece_cursor.hpp"

namespace halyard::protocol {

/// Writes little-endian fields into memory that the caller has sized.
class WireWriter {
 public:
  explicit WireWriter(std::byte* start) : next_{start} {}

  template <std::unsigned_integral Field>
  void put(Field value) {
    boost::endian::native_to_little_inplace(value);
    std::memcpy(next_, &value, sizeof value);
    next_ += sizeof value;
  }

  void put_bytes(ConstView bytes) { next_ = copy_bytes(next_, bytes.data(), bytes.size()); }

 private:
  std::byte* next_;
};

/// Reads what a peer sent. Past the end it gives zeros and is no longer `ok`.
class WireReader {
 public:
  explicit WireReader(Bytes bytes) : rest_{bytes} {}

  template <std::unsigned_integral Field>
  Field take() {
    Field value = 0;
    if (rest_.size() < sizeof value) [[unlikely]] {
      ok_ = false;
      return 0;
    }
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
    return boost::endian::little_to_native(value);
  }

  Bytes take_bytes(std::size_t size) {
    if (rest_.size() < size) [[unlikely]] {
      ok_ = false;
      return {};
    }
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  [[nodiscard]] Bytes rest() const { return rest_; }
  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool read_exactly() const { return ok_ && rest_.empty(); }

 private:
  Bytes rest_;
  bool ok_ = true;
};

}  // namespace halyard::protocol
