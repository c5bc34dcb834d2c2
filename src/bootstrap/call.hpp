#pragma once

#include <string>
#include <string_view>

#include "bootstrap/fields.hpp"
#include "bootstrap/roll.hpp"

namespace halyard::bootstrap {

/// Where a talker takes others. Its port is zero if it takes none.
struct TalkerAddress {
  static TalkerAddress read(FieldReader& in) {
    return {in.number<Ticket>(), in.number<std::uint16_t>(), in.text()};
  }
  [[nodiscard]] std::string encode() const { return record_of(ticket, port, hosts); }

  Ticket ticket = 0;
  std::uint16_t port = 0;
  std::string hosts{};
};

/// The hello of a process that comes to a meeting.
struct Call {
  /// Throws `launcher_failure` if the bytes are damaged.
  static Call decode(std::string_view bytes) {
    FieldReader in{bytes};
    return {.job = in.text(),
            .attempt = Attempt::read(in),
            .caller = TalkerAddress::read(in),
            .callee = in.number<Ticket>(),
            .last_ticket = in.number<Ticket>(),
            .last_callee = in.number<Ticket>()};
  }
  [[nodiscard]] std::string encode() const {
    return record_of(job) + attempt.encode() + caller.encode() +
           record_of(callee, last_ticket, last_callee);
  }

  std::string job;
  Attempt attempt;
  TalkerAddress caller{};
  /// The talker that rank 0 has sent the caller to, or zero.
  Ticket callee = 0;
  /// The caller's ticket and callee in its previous call, or zero. That call failed, so rank 0
  /// stops sending talkers to the addresses behind these two.
  Ticket last_ticket = 0;
  Ticket last_callee = 0;
};

}  // namespace halyard::bootstrap
