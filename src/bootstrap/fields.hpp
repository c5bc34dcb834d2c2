#pragma once

#include <array>
#include <string>
#include <string_view>

#include "bootstrap/give_up.hpp"
#include "protocol/wire.hpp"

// The records of a wire-up are little-endian numbers, and texts that follow their size (4).
namespace halyard::bootstrap {

template <std::unsigned_integral Number>
void append_field(std::string& record, Number value) {
  std::array<std::byte, sizeof value> bytes{};
  protocol::WireWriter{bytes.data()}.put(value);
  record += ConstView{bytes}.as_string();
}

inline void append_field(std::string& record, int value) {
  append_field(record, static_cast<std::uint32_t>(value));
}

inline void append_field(std::string& record, std::string_view text) {
  append_field(record, static_cast<std::uint32_t>(text.size()));
  record += text;
}

template <class... Fields>
std::string record_of(const Fields&... fields) {
  std::string record;
  (append_field(record, fields), ...);
  return record;
}

[[noreturn]] inline void refuse_damage() { give_up("another rank's words arrived damaged"); }

/// Reads the fields of a record, which must outlive it. Throws `launcher_failure` past its end.
class FieldReader {
 public:
  explicit FieldReader(std::string_view record)
      : in_{ConstView{record.data(), record.size()}.as_span()} {}

  template <std::unsigned_integral Number>
  Number number() {
    const auto value = in_.take<Number>();
    if (!in_.ok()) refuse_damage();
    return value;
  }

  int integer() { return static_cast<int>(number<std::uint32_t>()); }

  /// Throws unless it is a rank of a job of that size.
  int rank(int size) {
    const int value = integer();
    if (value < 0 || value >= size) refuse_damage();
    return value;
  }

  std::string text() {
    const Bytes bytes = in_.take_bytes(number<std::uint32_t>());
    if (!in_.ok()) refuse_damage();
    return std::string{ConstView{bytes}.as_string()};
  }

  [[nodiscard]] bool has_more() const { return !in_.rest().empty(); }

 private:
  protocol::WireReader in_;
};

}  // namespace halyard::bootstrap
