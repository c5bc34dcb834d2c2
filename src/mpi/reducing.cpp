#include "mpi/reducing.hpp"

#include <variant>

#include "collective/bare.hpp"
#include "mpi/arithmetic.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

struct UserOperation {
  std::variant<MPI_User_function*, MPI_User_function_c*> function;
  bool is_commutative;
};

constinit Table<MPI_Op, std::unique_ptr<UserOperation>> user_operations;

/// Room for elements as the program lays them out.
class Unpacked {
 public:
  Unpacked(const Datatype& type, MPI_Count count) : data_{.count = count, .type = &type} {
    const MPI_Aint last = (count - 1) * type.extent();
    const MPI_Aint low =
        std::min(type.bounds.low, type.true_bounds.low) + std::min<MPI_Aint>(last, 0);
    const MPI_Aint high =
        std::max(type.bounds.high, type.true_bounds.high) + std::max<MPI_Aint>(last, 0);
    // So that the elements are aligned as they would be from address zero.
    const auto slack = static_cast<MPI_Aint>(static_cast<std::size_t>(low) % 64);
    room_ = {MemoryKind::host, static_cast<std::size_t>(high - low + slack)};
    data_.address = reinterpret_cast<MPI_Aint>(room_.data()) + slack - low;
  }

  void* fill(ConstView packed) {
    data_.unpack(packed);
    return reinterpret_cast<void*>(data_.address);
  }

  void read(MutableView packed) const { data_.pack(packed); }

 private:
  Data data_;
  Buffer room_;
};

/// A program's function, for packed elements of one type.
struct UserKernel {
  UserKernel(const UserOperation& its_operation, MPI_Datatype its_handle)
      : operation{its_operation}, type{datatypes[its_handle]}, handle{its_handle} {
    ++datatypes[handle]->handle_holders;
  }
  UserKernel(const UserKernel&) = delete;
  UserKernel& operator=(const UserKernel&) = delete;
  ~UserKernel() { let_go_of(handle); }

  static void run(const void* self, void* out, const void* left, const void* right,
                  std::size_t count) {
    const auto& kernel = *static_cast<const UserKernel*>(self);
    const auto size = static_cast<std::size_t>(kernel.type->size);
    const auto widest = std::max<MPI_Aint>({std::abs(kernel.type->extent()), kernel.type->size, 1});
    const auto step = static_cast<std::size_t>(std::max<MPI_Aint>(1, (256 << 10) / widest));
    for (std::size_t done = 0; done < count; done += step) {
      const auto part = [&](auto* start) {
        return BasicView<std::remove_pointer_t<decltype(start)>>{start, count * size}.subview(
            done * size, step * size);
      };
      kernel.combine(part(out), part(left), part(right));
    }
  }

  void combine(MutableView out, ConstView left, ConstView right) const {
    const MPI_Count count = static_cast<MPI_Count>(out.size()) / type->size;
    const bool is_as_packed = type->is_contiguous(2) && type->true_bounds.low == 0;
    if (is_as_packed && out.data() != left.data()) {
      if (out.data() != right.data()) copy(out, right);
      return call(const_cast<void*>(left.data()), out.data(), count);
    }
    Unpacked result{*type, count};
    if (is_as_packed) {
      call(out.data(), result.fill(right), count);
    } else {
      call(Unpacked{*type, count}.fill(left), result.fill(right), count);
    }
    result.read(out);
  }

  void call(void* in, void* in_and_out, MPI_Count count) const {
    MPI_Datatype its_type = handle;
    int small_count = static_cast<int>(count);
    if (const auto* small = std::get_if<0>(&operation.function))
      return (*small)(in, in_and_out, &small_count, &its_type);
    std::get<1>(operation.function)(in, in_and_out, &count, &its_type);
  }

  UserOperation operation;
  SharedType type;
  MPI_Datatype handle;
};

void Op_create(auto* function, int is_commutative, MPI_Op* made) {
  if (function == nullptr) fail(MPI_ERR_ARG, "the function is null");
  at(made) = user_operations.add(std::make_unique<UserOperation>(function, is_commutative != 0));
}

void Op_free(MPI_Op* op) {
  if (at(op) != MPI_OP_NULL) decltype(user_operations)::require_made(*op);
  user_operations.take(*op);
}

void Op_commutative(MPI_Op op, int* flag) {
  const bool is_for_windows = op == MPI_REPLACE || op == MPI_NO_OP;
  put_flag(flag, !is_for_windows && (operator_of(op) || user_operations[op]->is_commutative));
}

void Reduce_local(const void* in, void* in_and_out, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  const Reducing reducing{op, type};
  Packed left{reducing.data(in, count)};
  Packed right{reducing.data(in_and_out, count)};
  if (right.view().empty()) return;
  for (Packed* operand : {&left, &right}) {
    if (is_on_device(operand->view())) operand->use_copy();
    operand->load();
  }
  collective::reduce_into(right.view(), left.view(), reducing.reduction, reducing.element);
  right.store();
}

}  // namespace

Reducing::Reducing(MPI_Op op, MPI_Datatype type) : type_{type} {
  const SharedType::element_type& layout = *datatypes[type];
  if (const std::optional<Operator> built_in = operator_of(op)) [[likely]] {
    const Arithmetic* arithmetic = layout.arithmetic;
    if (arithmetic == nullptr || !arithmetic->takes(*built_in)) {
      fail(MPI_ERR_OP, "the operation does not apply to ",
           arithmetic == nullptr ? "a derived datatype" : layout.name);
    }
    element = arithmetic->element;
    reduction =
        arithmetic->reduction_for == nullptr ? *built_in : arithmetic->reduction_for(*built_in);
    return;
  }
  if (op == MPI_REPLACE || op == MPI_NO_OP) fail(MPI_ERR_OP, "the operation is only for windows");
  const UserOperation& operation = *user_operations[op];
  if (std::cmp_greater(layout.size, UINT32_MAX))
    fail(MPI_ERR_TYPE, "an element of 4 GiB or more cannot be reduced");
  is_predefined_ = false;
  element = {.size = std::max(1U, static_cast<std::uint32_t>(layout.size)),
             .scalar = Scalar::other};
  reduction = collective::reduction_by(
      UserKernel::run, std::make_shared<UserKernel>(operation, type), element,
      operation.is_commutative ? Commutative::yes : Commutative::no);
}

Data Reducing::data(const void* buffer, MPI_Count count) const {
  const Data data = Data::of(buffer, count, type_);
  if (!is_predefined_ || std::cmp_equal(data.type->size, element.size)) return data;
  return Data::of(buffer, times(count, element.size), MPI_BYTE);
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_OPERATIONS)
