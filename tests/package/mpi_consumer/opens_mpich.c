/* Opens MPICH's library by its name, as an interpreter does, and prints the size of the world. */
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  const int world = 0x44000000;
  void* library = dlopen("libmpi.so.12", RTLD_NOW);
  if (library == NULL) return 1;
  int size = 0;
  ((int (*)(int*, char***))dlsym(library, "MPI_Init"))(NULL, NULL);
  ((int (*)(int, int*))dlsym(library, "MPI_Comm_size"))(world, &size);
  printf("%d\n", size);
  return ((int (*)(void))dlsym(library, "MPI_Finalize"))();
}
