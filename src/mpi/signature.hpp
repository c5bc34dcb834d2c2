#pragma once

#include <mpi.h>

#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/variadic/size.hpp>
#include <cstddef>
#include <tuple>

// Gives names to the parameters in the table of functions, which has only their types.
namespace halyard::mpi {

template <class Result, class... Parameters>
std::tuple<Parameters...> parameters_of(Result (*)(Parameters...));

template <class Function, std::size_t index>
using Parameter = std::tuple_element_t<index, decltype(parameters_of(std::declval<Function*>()))>;

}  // namespace halyard::mpi

// Dropping a leading `void` empties `(void)`, and leaves the star of `(void*)`.
#define HALYARD_MPI_DROP_void
#define HALYARD_MPI_ARITY(...) BOOST_PP_VARIADIC_SIZE(HALYARD_MPI_DROP_##__VA_ARGS__)
#define HALYARD_MPI_PARAMETER(z, index, Function) \
  halyard::mpi::Parameter<Function, index> argument##index

#define HALYARD_MPI_PARAMETERS(Result, types) \
  BOOST_PP_ENUM(HALYARD_MPI_ARITY types, HALYARD_MPI_PARAMETER, Result types)
#define HALYARD_MPI_ARGUMENTS(types) BOOST_PP_ENUM_PARAMS(HALYARD_MPI_ARITY types, argument)
