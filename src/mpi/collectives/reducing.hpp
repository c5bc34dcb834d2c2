#pragma once

#include <halyard/collective/reduction.hpp>
#include <memory>
#include <variant>

#include "mpi/messages/data.hpp"

namespace halyard::mpi {

/// What an MPI_Op stands for.
struct Operation {
  std::variant<Operator, MPI_User_function*, MPI_User_function_c*, MPIX_User_function_x*> function;
  bool is_commutative = true;
  /// For the last kind of function.
  std::shared_ptr<void> state{};
};

extern constinit Table<MPI_Op, std::unique_ptr<Operation>> operations;

/// An operation and a datatype, as Halyard reduces them.
class Reducing {
 public:
  Reducing() = default;

  /// Throws unless the operation applies to the type.
  Reducing(MPI_Op op, MPI_Datatype type) : type_{type} {
    const Datatype& layout = *datatypes[type];
    const std::unique_ptr<Operation>* found = operations.find(op);
    const Operator* built_in =
        found == nullptr ? nullptr : std::get_if<Operator>(&(*found)->function);
    if (built_in != nullptr && layout.plain_size != 0 && layout.arithmetic->takes(*built_in) &&
        layout.arithmetic->reduction_for == nullptr) [[likely]] {
      operator_ = *built_in;
      element = layout.arithmetic->element;
    } else {
      *this = of_any(op, type);
    }
  }

  [[nodiscard]] Reduction reduction() const {
    return function_ == nullptr ? operator_ : *function_;
  }

  /// Built-in operations take pair types with their padding. A user's function gets them packed.
  [[nodiscard]] Packed packed(const void* buffer, MPI_Count count) const {
    return {buffer, keeps_padding_ ? times(checked_count(count), element.size) : count,
            keeps_padding_ ? MPI_BYTE : type_};
  }
  [[nodiscard]] Data data(const void* buffer, MPI_Count count) const {
    return keeps_padding_ ? Data::of(buffer, times(checked_count(count), element.size), MPI_BYTE)
                          : Data::of(buffer, count, type_);
  }

  ElementType element;

 private:
  struct DeleteFunction {
    [[gnu::noinline]] void operator()(const Reduction* function) const { delete function; }
  };

  static Reducing of_any(MPI_Op op, MPI_Datatype type);

  Operator operator_ = sum;
  bool keeps_padding_ = false;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::unique_ptr<const Reduction, DeleteFunction> function_;
};

}  // namespace halyard::mpi
