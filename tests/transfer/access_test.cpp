#include "transfer/access.hpp"

#include "support/catch.hpp"
#include "support/pattern.hpp"
#include "transfer/batch.hpp"
#include "transfer/extent_table.hpp"

namespace test {
namespace {

using halyard::transfer::Access;
using halyard::transfer::Answer;

TEST_CASE("An access is read as it was written and refused if it is cut short") {
  for (const Access& access :
       {Access{.what = Access::What::open, .region = 7},
        Access{
            .what = Access::What::read, .copies_only = true, .extents = {{1, 2}, {UINT64_MAX, 4}}},
        Access{.what = Access::What::add, .atomic = {8, 9}},
        Access{.what = Access::What::compare_swap, .atomic = {8, 9, 10}}}) {
    std::vector<std::byte> header = access.encode();
    CHECK(Access::decode(header) == access);
    header.pop_back();
    CHECK(!Access::decode(header));
  }
}

TEST_CASE("An answer carries only the errors that an owner may give") {
  const auto carried = [](halyard::Error error) {
    return Answer::decode(Answer{.error = error}.encode()).value_or(Answer{}).error;
  };
  CHECK(carried(halyard::Error::read_only) == halyard::Error::read_only);
  CHECK(carried(halyard::Error::peer_lost) == halyard::Error::protocol_violation);
}

TEST_CASE("The answer that opens a grant is refused if it is cut short or allows no access") {
  const auto answer = [](std::uint64_t most_per_access) {
    return Answer{.region = {{.size = 8, .grant = {{most_per_access, 100, 16}}}}}.encode();
  };
  std::vector<std::byte> header = answer(5);
  CHECK(Answer::decode(header).value_or(Answer{}).encode() == header);
  header.resize(header.size() - 2);
  CHECK(!Answer::decode(header));
  CHECK(!Answer::decode(answer(0)));
}

TEST_CASE("A table of extents translates a run and is refused if it leaves its region") {
  using halyard::Extent;
  using halyard::transfer::ExtentTable;
  std::vector<std::byte> bytes =
      ExtentTable{std::array<Extent, 4>{{{50, 10}, {7, 0}, {60, 40}, {0, 5}}}, 100}.encode();
  const ExtentTable table = ExtentTable::decode(bytes, 100).value_or(ExtentTable{});
  REQUIRE(table.size() == 55);
  std::vector<Extent> parts;
  table.translate({8, 44}, [&](Extent part) { parts.push_back(part); });
  CHECK(parts == std::vector<Extent>{{58, 42}, {0, 2}});
  CHECK(!ExtentTable::decode(bytes, 99));
  bytes.pop_back();
  CHECK(!ExtentTable::decode(bytes, 100));
}

TEST_CASE("A handle has the bytes of version 1") {
  const halyard::RegionHandle handle = halyard::transfer::handle_for(0x3837363534333231);
  CHECK(halyard::view_of(handle).as_string() ==
        std::string{"HYRG\1\0\0\0", 8} + "12345678" + std::string(16, '\0'));
}

TEST_CASE("Blocks are merged only where they follow each other on both sides") {
  const Data data(100);
  const halyard::ConstView all = data;
  halyard::transfer::Batch batch{{{0, all.subview(0, 10)},
                                  {99, {}},
                                  {10, all.subview(10, 20)},
                                  {30, all.subview(31, 5)},
                                  {36, all.subview(36, 4)}}};
  REQUIRE(batch.check_some(100));
  std::vector<std::size_t> sizes;
  while (!batch.is_spent()) sizes.push_back(batch.take(25).data.size());
  CHECK(sizes == std::vector<std::size_t>{25, 5, 5, 4});
}

}  // namespace
}  // namespace test
