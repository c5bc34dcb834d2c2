#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "mpi/messages/status.hpp"
#include "mpi/mpich/constants.hpp"

// How each kind of value differs. A kind has the types `Ours` and `Theirs`, and converts with `in`
// to the first and with `out` to the second.
namespace halyard::mpi::mpich {

/// Ends the process if there is no memory, since no error handler could be found for that here.
[[gnu::returns_nonnull]] void* allocate(std::size_t count, std::size_t size);

/// Stands in for a value that means nothing to MPICH but would mean something to Halyard.
inline constexpr int kMeaningless = -32000;

/// Looks up a constant in `table` by one side, and gives the other. The first match counts.
template <const auto& table, int Constant::* from, int Constant::* to>
class Lookup {
 public:
  [[nodiscard, gnu::always_inline]] static std::optional<int> find(int value) {
    if constexpr (table.size() > kMostScanned) {
      static constexpr auto kHashed = hashed();
      if (const Constant& entry = kHashed[slot_of(value)]; entry.*from == value) return entry.*to;
    } else {
      for (const Constant& entry : table) {
        if (entry.*from == value) return entry.*to;
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t kMostScanned = kKeys.size();

  // MPICH's predefined handles differ in their low byte, or in their two highest bits.
  static constexpr std::size_t slot_of(int value) {
    const auto bits = static_cast<unsigned>(value);
    return (bits + ((bits >> 30U) * 80)) % 256;
  }

  static consteval std::array<Constant, 256> hashed() {
    std::array<Constant, 256> slots{};
    for (const Constant& entry : table) {
      Constant& slot = slots[slot_of(entry.*from)];
      if (slot.*from == 0) slot = entry;
      if (slot.*from != entry.*from) __builtin_unreachable();  // A collision does not compile.
    }
    return slots;
  }
};

template <const auto& table>
using ToOurs = Lookup<table, &Constant::theirs, &Constant::ours>;
template <const auto& table>
using ToTheirs = Lookup<table, &Constant::ours, &Constant::theirs>;

template <class OurType, class TheirType = OurType>
struct Kind {
  using Ours = OurType;
  using Theirs = TheirType;
};

/// Numbers that pass through unless `table` has them.
template <const auto& table>
struct Number : Kind<int> {
  static int in(int value) {
    if (const auto ours = ToOurs<table>::find(value)) return *ours;
    return ToTheirs<table>::find(value) ? kMeaningless : value;
  }
  static int out(int value) { return ToTheirs<table>::find(value).value_or(value); }
};

/// The same for a table of negative numbers, which need no look-up in the usual case.
template <const auto& table>
struct Natural : Kind<int> {
  static int in(int value) { return value >= 0 ? value : Number<table>::in(value); }
  static int out(int value) { return value >= 0 ? value : Number<table>::out(value); }
};

using Rank = Natural<kRanks>;
using Tag = Natural<kTags>;
using Key = Number<kKeys>;

/// Both sides use the same set of bits, in another order. Unknown bits pass through.
template <const auto& table>
struct Flags : Kind<int> {
  static int in(int value) { return reordered(value, &Constant::theirs, &Constant::ours); }
  static int out(int value) { return reordered(value, &Constant::ours, &Constant::theirs); }

 private:
  static int reordered(int value, int Constant::* from, int Constant::* to) {
    unsigned known = 0;
    unsigned result = 0;
    const auto bits = static_cast<unsigned>(value);
    for (const Constant& flag : table) {
      known |= static_cast<unsigned>(flag.*from);
      if ((bits & static_cast<unsigned>(flag.*from)) != 0)
        result |= static_cast<unsigned>(flag.*to);
    }
    return static_cast<int>(result | (bits & ~known));
  }
};

/// Error codes. Those that a program adds follow each side's MPI_ERR_LASTCODE.
struct Code : Kind<int> {
  static int in(int code) { return code == MPI_SUCCESS ? code : failure_in(code); }
  static int out(int code) { return code == MPI_SUCCESS ? code : failure_out(code); }

 private:
  [[gnu::cold]] static int failure_in(int code);
  [[gnu::cold]] static int failure_out(int code);
};

struct Displacement : Kind<MPI_Offset> {
  static MPI_Offset in(MPI_Offset value) {
    if (value == kDisplacements[0].theirs) return MPI_DISPLACEMENT_CURRENT;
    return value == MPI_DISPLACEMENT_CURRENT ? MPI_Offset{kMeaningless} : value;
  }
};

/// MPICH's MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC are the negatives of ours.
struct Address : Kind<void*> {
  template <class Void>
  static Void* in(Void* address) {
    const auto negated = -reinterpret_cast<std::uintptr_t>(address);
    return negated <= 2 ? reinterpret_cast<Void*>(negated) : address;
  }
  static void* out(void* address) {
    return address == MPI_BUFFER_AUTOMATIC ? reinterpret_cast<void*>(std::intptr_t{-2}) : address;
  }
};

/// MPICH's handles are ints. Ours fit one too, and pass through unless they are predefined.
template <class Pointer, const auto& table>
struct IntHandle : Kind<Pointer, int> {
  [[gnu::always_inline]] static Pointer in(int handle) {
    return reinterpret_cast<Pointer>(std::intptr_t{ToOurs<table>::find(handle).value_or(handle)});
  }
  [[gnu::always_inline]] static int out(Pointer handle) {
    return Number<table>::out(static_cast<int>(reinterpret_cast<std::intptr_t>(handle)));
  }
};

struct FileHandle : Kind<MPI_File> {
  static MPI_File in(MPI_File file) { return file == nullptr ? MPI_FILE_NULL : file; }
  static MPI_File out(MPI_File file) { return file == MPI_FILE_NULL ? nullptr : file; }
};

// Only declared, for `Handle` to choose among.
IntHandle<MPI_Comm, kComms> kind_of(MPI_Comm);
IntHandle<MPI_Datatype, kDatatypes> kind_of(MPI_Datatype);
IntHandle<MPI_Errhandler, kErrhandlers> kind_of(MPI_Errhandler);
IntHandle<MPI_Group, kGroups> kind_of(MPI_Group);
IntHandle<MPI_Info, kInfos> kind_of(MPI_Info);
IntHandle<MPI_Message, kMessages> kind_of(MPI_Message);
IntHandle<MPI_Op, kOperations> kind_of(MPI_Op);
IntHandle<MPI_Request, kRequests> kind_of(MPI_Request);
IntHandle<MPI_Session, kSessions> kind_of(MPI_Session);
IntHandle<MPI_Win, kWindows> kind_of(MPI_Win);
FileHandle kind_of(MPI_File);

template <class T>
concept IsHandle = requires(T value) { kind_of(value); };

template <class T>
using Handle = decltype(kind_of(T{}));

/// The type that a program for MPICH passes for a parameter. A pointer keeps our type, whatever it
/// points to.
template <class T>
using Given = std::conditional_t<IsHandle<T> && !std::is_same_v<T, MPI_File>, int, T>;

struct TheirStatus {
  [[nodiscard]] MPI_Count size() const {
    return static_cast<MPI_Count>((std::uint64_t{size_high_and_cancelled >> 1U} << 32U) | size_low);
  }

  unsigned size_low;
  unsigned size_high_and_cancelled;
  int source;
  int tag;
  int error;
};

/// A status that a function reads. None reads the public fields but to hand them out as they are.
struct ReadStatus : Kind<MPI_Status, TheirStatus> {
  [[gnu::always_inline]] static MPI_Status in(const TheirStatus& theirs) {
    MPI_Status ours{theirs.source, theirs.tag, theirs.error, {}};
    set_size(ours, theirs.size());
    cancelled_flag(ours) = static_cast<int>(theirs.size_high_and_cancelled & 1U);
    return ours;
  }
};

/// A status that a function writes. The fields that it does not write stay as they are.
struct WrittenStatus : Kind<MPI_Status, TheirStatus> {
  static constexpr int kUnwritten = std::numeric_limits<int>::min();

  [[gnu::always_inline]] static MPI_Status in(const TheirStatus& /*theirs*/) {
    static constexpr MPI_Status kBlank{
        kUnwritten, kUnwritten, kUnwritten, {kUnwritten, kUnwritten, kUnwritten}};
    return kBlank;  // Its size is negative.
  }

  [[gnu::always_inline]] static void store(const MPI_Status& ours, TheirStatus& theirs) {
    if (ours.MPI_SOURCE != kUnwritten) theirs.source = Rank::out(ours.MPI_SOURCE);
    if (ours.MPI_TAG != kUnwritten) theirs.tag = Tag::out(ours.MPI_TAG);
    if (ours.MPI_ERROR != kUnwritten) theirs.error = Code::out(ours.MPI_ERROR);
    const auto size = static_cast<std::uint64_t>(size_in(ours) < 0 ? theirs.size() : size_in(ours));
    const unsigned cancelled = cancelled_flag(ours) == kUnwritten
                                   ? theirs.size_high_and_cancelled
                                   : static_cast<unsigned>(cancelled_flag(ours));
    theirs.size_low = static_cast<unsigned>(size);
    theirs.size_high_and_cancelled = (static_cast<unsigned>(size >> 32U) << 1U) | (cancelled & 1U);
  }
};

/// MPICH's MPI_UNWEIGHTED and MPI_WEIGHTS_EMPTY are the addresses of these.
extern std::array<int, 2> weight_marks;

}  // namespace halyard::mpi::mpich
