// The datatypes for Fortran's selected kinds, as gfortran selects them.

#include <cfloat>
#include <map>

#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {
namespace {

/// The same arguments always give the same handle, because the program cannot free it.
MPI_Datatype type_for_kind(int combiner, const std::vector<int>& arguments, MPI_Datatype base) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<int, std::vector<int>>, MPI_Datatype>;
  const std::scoped_lock lock{mutex};
  MPI_Datatype& handle = known[{combiner, arguments}];
  if (handle != nullptr) return handle;
  TypeMap layout;
  layout.append({.type = datatypes[base]});
  const auto type = std::make_shared<Datatype>(std::move(layout),
                                               Recipe{.combiner = combiner, .integers = arguments});
  type->is_committed = true;
  type->arithmetic = datatypes[base]->arithmetic;
  return handle = type->parameterized = datatypes.add(type);
}

struct RealKind {
  int precision;
  int range;
  MPI_Datatype real;
  MPI_Datatype complex;
};

RealKind real_kind_for(int precision, int range) {
  if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
    fail(MPI_ERR_ARG, "the precision and the range are both undefined");
  for (const RealKind kind :
       {RealKind{6, 37, MPI_REAL4, MPI_COMPLEX8}, RealKind{15, 307, MPI_REAL8, MPI_COMPLEX16},
        RealKind{LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
        RealKind{33, 4931, MPI_REAL16, MPI_COMPLEX32}}) {
    if (precision <= kind.precision && range <= kind.range) return kind;
  }
  fail(MPI_ERR_ARG, "no real type has the precision ", precision, " and the range ", range);
}

MPI_Datatype integer_kind_for(int range) {
  for (const auto& [most, type] :
       {std::pair{2, MPI_INTEGER1}, std::pair{4, MPI_INTEGER2}, std::pair{9, MPI_INTEGER4},
        std::pair{18, MPI_INTEGER8}, std::pair{38, MPI_INTEGER16}}) {
    if (range <= most && range != MPI_UNDEFINED) return type;
  }
  fail(MPI_ERR_ARG, "no integer type has the range ", range);
}

void Type_create_f90_real(int precision, int range, MPI_Datatype* made) {
  at(made) = type_for_kind(MPI_COMBINER_F90_REAL, {precision, range},
                           real_kind_for(precision, range).real);
}

void Type_create_f90_complex(int precision, int range, MPI_Datatype* made) {
  at(made) = type_for_kind(MPI_COMBINER_F90_COMPLEX, {precision, range},
                           real_kind_for(precision, range).complex);
}

void Type_create_f90_integer(int range, MPI_Datatype* made) {
  at(made) = type_for_kind(MPI_COMBINER_F90_INTEGER, {range}, integer_kind_for(range));
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_FORTRAN_KINDS)
