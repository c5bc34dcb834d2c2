#include "job/address_book.hpp"

#include "core/text.hpp"

namespace halyard::job {

SocketAddress AddressBook::local_address(std::uint64_t name) {
  return SocketAddress::local(concat("halyard/rank/", name));
}

Contact AddressBook::contact(int rank) const {
  const Ports& ports = directory.ports(rank);
  const auto found = nearby.find(rank);
  if (found == nearby.end() && own_addresses)
    return {own_addresses->addresses_to_dial(directory.profile(rank).hosts, ports.acceptor), ports};
  const auto name = found == nearby.end() ? std::nullopt : found->second;
  return {name ? std::vector{local_address(*name)} : loopback_at(ports.acceptor), ports};
}

Contact AddressBook::contact_for_notes(int rank) const {
  Contact found = contact(rank);
  for (SocketAddress& address : found.addresses) address = address.with_port(found.ports.notes);
  return found;
}

}  // namespace halyard::job
