/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_ENVIRONMENT_H
#define HALYARD_MPI_ENVIRONMENT_H

/* clang-format off */
#define HALYARD_MPI_ENVIRONMENT(F, C) \
  F(int, Init, (int*, char***)) \
  F(int, Init_thread, (int*, char***, int, int*)) \
  F(int, Initialized, (int*)) \
  F(int, Finalize, (void)) \
  F(int, Finalized, (int*)) \
  F(int, Abort, (MPI_Comm, int)) \
  F(int, Query_thread, (int*)) \
  F(int, Is_thread_main, (int*)) \
  F(int, Get_version, (int*, int*)) \
  F(int, Get_library_version, (char*, int*)) \
  F(int, Abi_get_version, (int*, int*)) \
  F(int, Abi_get_info, (MPI_Info*)) \
  F(int, Get_processor_name, (char*, int*)) \
  F(double, Wtime, (void)) \
  F(double, Wtick, (void))

#define HALYARD_MPI_ERRORS(F, C) \
  F(int, Error_class, (int, int*)) \
  F(int, Error_string, (int, char*, int*)) \
  F(int, Add_error_class, (int*)) \
  F(int, Add_error_code, (int, int*)) \
  F(int, Add_error_string, (int, const char*)) \
  F(int, Remove_error_class, (int)) \
  F(int, Remove_error_code, (int)) \
  F(int, Remove_error_string, (int)) \
  F(int, Errhandler_free, (MPI_Errhandler*)) \
  F(int, Comm_create_errhandler, (MPI_Comm_errhandler_function*, MPI_Errhandler*)) \
  F(int, Comm_set_errhandler, (MPI_Comm, MPI_Errhandler)) \
  F(int, Comm_get_errhandler, (MPI_Comm, MPI_Errhandler*)) \
  F(int, Comm_call_errhandler, (MPI_Comm, int)) \
  F(int, Win_create_errhandler, (MPI_Win_errhandler_function*, MPI_Errhandler*)) \
  F(int, Win_set_errhandler, (MPI_Win, MPI_Errhandler)) \
  F(int, Win_get_errhandler, (MPI_Win, MPI_Errhandler*)) \
  F(int, Win_call_errhandler, (MPI_Win, int)) \
  F(int, File_call_errhandler, (MPI_File, int)) \
  F(int, File_create_errhandler, (MPI_File_errhandler_function*, MPI_Errhandler*)) \
  F(int, File_get_errhandler, (MPI_File, MPI_Errhandler*)) \
  F(int, File_set_errhandler, (MPI_File, MPI_Errhandler)) \
  F(int, Session_call_errhandler, (MPI_Session, int)) \
  F(int, Session_create_errhandler, (MPI_Session_errhandler_function*, MPI_Errhandler*)) \
  F(int, Session_get_errhandler, (MPI_Session, MPI_Errhandler*)) \
  F(int, Session_set_errhandler, (MPI_Session, MPI_Errhandler))

#define HALYARD_MPI_INFO(F, C) \
  F(int, Info_create, (MPI_Info*)) \
  F(int, Info_create_env, (int, char**, MPI_Info*)) \
  F(int, Info_dup, (MPI_Info, MPI_Info*)) \
  F(int, Info_free, (MPI_Info*)) \
  F(int, Info_set, (MPI_Info, const char*, const char*)) \
  F(int, Info_delete, (MPI_Info, const char*)) \
  F(int, Info_get, (MPI_Info, const char*, int, char*, int*)) \
  F(int, Info_get_string, (MPI_Info, const char*, int*, char*, int*)) \
  F(int, Info_get_valuelen, (MPI_Info, const char*, int*, int*)) \
  F(int, Info_get_nkeys, (MPI_Info, int*)) \
  F(int, Info_get_nthkey, (MPI_Info, int, char*))

#define HALYARD_MPI_MEMORY(F, C) \
  F(int, Alloc_mem, (MPI_Aint, MPI_Info, void*)) \
  F(int, Free_mem, (void*)) \
  F(int, Get_address, (const void*, MPI_Aint*)) \
  F(MPI_Aint, Aint_add, (MPI_Aint, MPI_Aint)) \
  F(MPI_Aint, Aint_diff, (MPI_Aint, MPI_Aint))

#define HALYARD_MPI_ATTRIBUTES(F, C) \
  F(int, Comm_set_name, (MPI_Comm, const char*)) \
  F(int, Comm_get_name, (MPI_Comm, char*, int*)) \
  F(int, Comm_create_keyval, (MPI_Comm_copy_attr_function*, MPI_Comm_delete_attr_function*, int*, \
    void*)) \
  F(int, Comm_free_keyval, (int*)) \
  F(int, Comm_set_attr, (MPI_Comm, int, void*)) \
  F(int, Comm_get_attr, (MPI_Comm, int, void*, int*)) \
  F(int, Comm_delete_attr, (MPI_Comm, int)) \
  F(int, Type_set_name, (MPI_Datatype, const char*)) \
  F(int, Type_get_name, (MPI_Datatype, char*, int*)) \
  F(int, Type_create_keyval, (MPI_Type_copy_attr_function*, MPI_Type_delete_attr_function*, int*, \
    void*)) \
  F(int, Type_free_keyval, (int*)) \
  F(int, Type_set_attr, (MPI_Datatype, int, void*)) \
  F(int, Type_get_attr, (MPI_Datatype, int, void*, int*)) \
  F(int, Type_delete_attr, (MPI_Datatype, int)) \
  F(int, Win_set_name, (MPI_Win, const char*)) \
  F(int, Win_get_name, (MPI_Win, char*, int*)) \
  F(int, Win_create_keyval, (MPI_Win_copy_attr_function*, MPI_Win_delete_attr_function*, int*, \
    void*)) \
  F(int, Win_free_keyval, (int*)) \
  F(int, Win_set_attr, (MPI_Win, int, void*)) \
  F(int, Win_get_attr, (MPI_Win, int, void*, int*)) \
  F(int, Win_delete_attr, (MPI_Win, int)) \
  F(int, Keyval_create, (MPI_Copy_function*, MPI_Delete_function*, int*, void*)) \
  F(int, Keyval_free, (int*)) \
  F(int, Attr_put, (MPI_Comm, int, void*)) \
  F(int, Attr_get, (MPI_Comm, int, void*, int*)) \
  F(int, Attr_delete, (MPI_Comm, int))

#define HALYARD_MPI_HANDLES(F, C) \
  F(int, Comm_toint, (MPI_Comm)) \
  F(MPI_Comm, Comm_fromint, (int)) \
  F(int, Errhandler_toint, (MPI_Errhandler)) \
  F(MPI_Errhandler, Errhandler_fromint, (int)) \
  F(int, File_toint, (MPI_File)) \
  F(MPI_File, File_fromint, (int)) \
  F(int, Group_toint, (MPI_Group)) \
  F(MPI_Group, Group_fromint, (int)) \
  F(int, Info_toint, (MPI_Info)) \
  F(MPI_Info, Info_fromint, (int)) \
  F(int, Message_toint, (MPI_Message)) \
  F(MPI_Message, Message_fromint, (int)) \
  F(int, Op_toint, (MPI_Op)) \
  F(MPI_Op, Op_fromint, (int)) \
  F(int, Request_toint, (MPI_Request)) \
  F(MPI_Request, Request_fromint, (int)) \
  F(int, Session_toint, (MPI_Session)) \
  F(MPI_Session, Session_fromint, (int)) \
  F(int, Type_toint, (MPI_Datatype)) \
  F(MPI_Datatype, Type_fromint, (int)) \
  F(int, Win_toint, (MPI_Win)) \
  F(MPI_Win, Win_fromint, (int))

#define HALYARD_MPI_FORTRAN(F, C) \
  F(int, Abi_get_fortran_booleans, (int, void*, void*, int*)) \
  F(int, Abi_get_fortran_info, (MPI_Info*)) \
  F(int, Abi_set_fortran_booleans, (int, void*, void*)) \
  F(int, Abi_set_fortran_info, (MPI_Info))

#define HALYARD_MPI_TOOLS(F, C) \
  F(int, T_category_changed, (int*)) \
  F(int, T_category_get_categories, (int, int, int*)) \
  F(int, T_category_get_cvars, (int, int, int*)) \
  F(int, T_category_get_events, (int, int, int*)) \
  F(int, T_category_get_index, (const char*, int*)) \
  F(int, T_category_get_info, (int, char*, int*, char*, int*, int*, int*, int*)) \
  F(int, T_category_get_num, (int*)) \
  F(int, T_category_get_num_events, (int, int*)) \
  F(int, T_category_get_pvars, (int, int, int*)) \
  F(int, T_cvar_get_index, (const char*, int*)) \
  F(int, T_cvar_get_info, (int, char*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*, \
    int*)) \
  F(int, T_cvar_get_num, (int*)) \
  F(int, T_cvar_handle_alloc, (int, void*, MPI_T_cvar_handle*, int*)) \
  F(int, T_cvar_handle_free, (MPI_T_cvar_handle*)) \
  F(int, T_cvar_read, (MPI_T_cvar_handle, void*)) \
  F(int, T_cvar_write, (MPI_T_cvar_handle, const void*)) \
  F(int, T_enum_get_info, (MPI_T_enum, int*, char*, int*)) \
  F(int, T_enum_get_item, (MPI_T_enum, int, int*, char*, int*)) \
  F(int, T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info*)) \
  F(int, T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info)) \
  F(int, T_event_copy, (MPI_T_event_instance, void*)) \
  F(int, T_event_get_index, (const char*, int*)) \
  F(int, T_event_get_info, (int, char*, int*, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*, \
    MPI_Info*, char*, int*, int*)) \
  F(int, T_event_get_num, (int*)) \
  F(int, T_event_get_source, (MPI_T_event_instance, int*)) \
  F(int, T_event_get_timestamp, (MPI_T_event_instance, MPI_Count*)) \
  F(int, T_event_handle_alloc, (int, void*, MPI_Info, MPI_T_event_registration*)) \
  F(int, T_event_handle_free, (MPI_T_event_registration, void*, MPI_T_event_free_cb_function)) \
  F(int, T_event_handle_get_info, (MPI_T_event_registration, MPI_Info*)) \
  F(int, T_event_handle_set_info, (MPI_T_event_registration, MPI_Info)) \
  F(int, T_event_read, (MPI_T_event_instance, int, void*)) \
  F(int, T_event_register_callback, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void*, \
    MPI_T_event_cb_function)) \
  F(int, T_event_set_dropped_handler, (MPI_T_event_registration, MPI_T_event_dropped_cb_function)) \
  F(int, T_finalize, (void)) \
  F(int, T_init_thread, (int, int*)) \
  F(int, T_pvar_get_index, (const char*, int, int*)) \
  F(int, T_pvar_get_info, (int, char*, int*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, \
    int*, int*, int*, int*)) \
  F(int, T_pvar_get_num, (int*)) \
  F(int, T_pvar_handle_alloc, (MPI_T_pvar_session, int, void*, MPI_T_pvar_handle*, int*)) \
  F(int, T_pvar_handle_free, (MPI_T_pvar_session, MPI_T_pvar_handle*)) \
  F(int, T_pvar_read, (MPI_T_pvar_session, MPI_T_pvar_handle, void*)) \
  F(int, T_pvar_readreset, (MPI_T_pvar_session, MPI_T_pvar_handle, void*)) \
  F(int, T_pvar_reset, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_session_create, (MPI_T_pvar_session*)) \
  F(int, T_pvar_session_free, (MPI_T_pvar_session*)) \
  F(int, T_pvar_start, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_stop, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_write, (MPI_T_pvar_session, MPI_T_pvar_handle, const void*)) \
  F(int, T_source_get_info, (int, char*, int*, char*, int*, MPI_T_source_order*, MPI_Count*, \
    MPI_Count*, MPI_Info*)) \
  F(int, T_source_get_num, (int*)) \
  F(int, T_source_get_timestamp, (int, MPI_Count*))

#define HALYARD_MPI_ALL_ENVIRONMENT(F, C) \
  HALYARD_MPI_ENVIRONMENT(F, C) \
  HALYARD_MPI_ERRORS(F, C) \
  HALYARD_MPI_INFO(F, C) \
  HALYARD_MPI_MEMORY(F, C) \
  HALYARD_MPI_ATTRIBUTES(F, C) \
  HALYARD_MPI_HANDLES(F, C) \
  HALYARD_MPI_FORTRAN(F, C) \
  HALYARD_MPI_TOOLS(F, C)

#define HALYARD_MPI_UNSUPPORTED(F, C) \
  F(int, Comm_spawn, (const char*, char**, int, MPI_Info, int, MPI_Comm, MPI_Comm*, int*)) \
  F(int, Comm_spawn_multiple, (int, char**, char***, const int*, const MPI_Info*, int, MPI_Comm, \
    MPI_Comm*, int*))
/* clang-format on */

#endif
