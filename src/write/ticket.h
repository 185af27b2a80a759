/* Tickets: staged segments, described so that another process can commit them.
 *
 * A ticket holds only on the branch that it was staged on. Another may have been forked from before
 * a cleanup's barrier, and so would not know that the ticket's files are gone. */
#ifndef RT_WRITE_TICKET_H
#define RT_WRITE_TICKET_H

#include "state/snapshot.h"
#include "write/intake.h"

ramet_status rt_ticket_encode(rt_id branch, const rt_snapshot *snapshot, const rt_table *table,
                              const rt_intake *intake, const rt_staging *staging, rt_buf *out,
                              ramet_error *err);
/* Adds the tickets' runs, with the intake's stamp, and what they rely on. The files stay the
 * tickets': a commit that fails leaves them for another try. Lowers `staged_at` to their
 * lowest position. */
ramet_status rt_tickets_redeem(const ramet_value *tickets, size_t count, rt_id branch,
                               const rt_table *table, rt_intake *intake, rt_staging *staging,
                               uint64_t *staged_at, ramet_error *err);

#endif
