/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_MESSAGES_H
#define HALYARD_MPI_MESSAGES_H

/* clang-format off */
#define HALYARD_MPI_MESSAGES(F, C) \
  F(int, Send, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Send, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Ssend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Ssend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Rsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Rsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Recv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status*)) \
  C(Recv, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Status*)) \
  F(int, Isend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Isend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Issend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Issend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Irsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Irsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Irecv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Irecv, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Send_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Send_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Ssend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Ssend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Rsend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Rsend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Recv_init, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Recv_init, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Sendrecv, (const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, \
    MPI_Comm, MPI_Status*)) \
  C(Sendrecv, (const void*, MPI_Count, MPI_Datatype, int, int, void*, MPI_Count, MPI_Datatype, \
    int, int, MPI_Comm, MPI_Status*)) \
  F(int, Sendrecv_replace, (void*, int, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Status*)) \
  C(Sendrecv_replace, (void*, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Status*)) \
  F(int, Probe, (int, int, MPI_Comm, MPI_Status*)) \
  F(int, Iprobe, (int, int, MPI_Comm, int*, MPI_Status*)) \
  F(int, Mprobe, (int, int, MPI_Comm, MPI_Message*, MPI_Status*)) \
  F(int, Improbe, (int, int, MPI_Comm, int*, MPI_Message*, MPI_Status*)) \
  F(int, Mrecv, (void*, int, MPI_Datatype, MPI_Message*, MPI_Status*)) \
  C(Mrecv, (void*, MPI_Count, MPI_Datatype, MPI_Message*, MPI_Status*)) \
  F(int, Imrecv, (void*, int, MPI_Datatype, MPI_Message*, MPI_Request*)) \
  C(Imrecv, (void*, MPI_Count, MPI_Datatype, MPI_Message*, MPI_Request*))

#define HALYARD_MPI_REQUESTS(F, C) \
  F(int, Wait, (MPI_Request*, MPI_Status*)) \
  F(int, Waitall, (int, MPI_Request*, MPI_Status*)) \
  F(int, Waitany, (int, MPI_Request*, int*, MPI_Status*)) \
  F(int, Waitsome, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Test, (MPI_Request*, int*, MPI_Status*)) \
  F(int, Testall, (int, MPI_Request*, int*, MPI_Status*)) \
  F(int, Testany, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Testsome, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Request_get_status, (MPI_Request, int*, MPI_Status*)) \
  F(int, Request_get_status_all, (int, const MPI_Request*, int*, MPI_Status*)) \
  F(int, Request_get_status_any, (int, const MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Request_get_status_some, (int, const MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Start, (MPI_Request*)) \
  F(int, Startall, (int, MPI_Request*)) \
  F(int, Cancel, (MPI_Request*)) \
  F(int, Request_free, (MPI_Request*))

#define HALYARD_MPI_STATUSES(F, C) \
  F(int, Get_count, (const MPI_Status*, MPI_Datatype, int*)) \
  C(Get_count, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Get_elements, (const MPI_Status*, MPI_Datatype, int*)) \
  C(Get_elements, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Get_elements_x, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Test_cancelled, (const MPI_Status*, int*)) \
  F(int, Status_get_source, (const MPI_Status*, int*)) \
  F(int, Status_get_tag, (const MPI_Status*, int*)) \
  F(int, Status_get_error, (const MPI_Status*, int*)) \
  F(int, Status_set_source, (MPI_Status*, int)) \
  F(int, Status_set_tag, (MPI_Status*, int)) \
  F(int, Status_set_error, (MPI_Status*, int)) \
  F(int, Status_set_cancelled, (MPI_Status*, int)) \
  F(int, Status_set_elements, (MPI_Status*, MPI_Datatype, int)) \
  C(Status_set_elements, (MPI_Status*, MPI_Datatype, MPI_Count)) \
  F(int, Status_set_elements_x, (MPI_Status*, MPI_Datatype, MPI_Count))

#define HALYARD_MPI_EXCHANGES(F, C) \
  F(int, Isendrecv, (const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, \
    MPI_Comm, MPI_Request*)) \
  C(Isendrecv, (const void*, MPI_Count, MPI_Datatype, int, int, void*, MPI_Count, MPI_Datatype, \
    int, int, MPI_Comm, MPI_Request*)) \
  F(int, Isendrecv_replace, (void*, int, MPI_Datatype, int, int, int, int, MPI_Comm, \
    MPI_Request*)) \
  C(Isendrecv_replace, (void*, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm, \
    MPI_Request*))

#define HALYARD_MPI_BUFFERED_SENDS(F, C) \
  F(int, Bsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Bsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Bsend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Bsend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Buffer_attach, (void*, int)) \
  C(Buffer_attach, (void*, MPI_Count)) \
  F(int, Buffer_detach, (void*, int*)) \
  C(Buffer_detach, (void*, MPI_Count*)) \
  F(int, Buffer_flush, (void)) \
  F(int, Buffer_iflush, (MPI_Request*)) \
  F(int, Comm_attach_buffer, (MPI_Comm, void*, int)) \
  C(Comm_attach_buffer, (MPI_Comm, void*, MPI_Count)) \
  F(int, Comm_detach_buffer, (MPI_Comm, void*, int*)) \
  C(Comm_detach_buffer, (MPI_Comm, void*, MPI_Count*)) \
  F(int, Comm_flush_buffer, (MPI_Comm)) \
  F(int, Comm_iflush_buffer, (MPI_Comm, MPI_Request*)) \
  F(int, Ibsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Ibsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Session_attach_buffer, (MPI_Session, void*, int)) \
  C(Session_attach_buffer, (MPI_Session, void*, MPI_Count)) \
  F(int, Session_detach_buffer, (MPI_Session, void*, int*)) \
  C(Session_detach_buffer, (MPI_Session, void*, MPI_Count*)) \
  F(int, Session_flush_buffer, (MPI_Session)) \
  F(int, Session_iflush_buffer, (MPI_Session, MPI_Request*))

#define HALYARD_MPI_PARTITIONED(F, C) \
  F(int, Parrived, (MPI_Request, int, int*)) \
  F(int, Pready, (int, MPI_Request)) \
  F(int, Pready_list, (int, const int*, MPI_Request)) \
  F(int, Pready_range, (int, int, MPI_Request)) \
  F(int, Precv_init, (void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Psend_init, (const void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info, \
    MPI_Request*))

#define HALYARD_MPI_GENERALISED_REQUESTS(F, C) \
  F(int, Grequest_complete, (MPI_Request)) \
  F(int, Grequest_start, (MPI_Grequest_query_function*, MPI_Grequest_free_function*, \
    MPI_Grequest_cancel_function*, void*, MPI_Request*))

#define HALYARD_MPI_ALL_MESSAGES(F, C) \
  HALYARD_MPI_MESSAGES(F, C) \
  HALYARD_MPI_REQUESTS(F, C) \
  HALYARD_MPI_STATUSES(F, C) \
  HALYARD_MPI_EXCHANGES(F, C) \
  HALYARD_MPI_BUFFERED_SENDS(F, C) \
  HALYARD_MPI_PARTITIONED(F, C) \
  HALYARD_MPI_GENERALISED_REQUESTS(F, C)
/* clang-format on */

#endif
