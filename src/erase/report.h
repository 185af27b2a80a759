/* What an erasure tells its caller. */
#ifndef RT_ERASE_REPORT_H
#define RT_ERASE_REPORT_H

#include "erase/plan.h"

void rt_erase_report(const rt_erase_plan *plan, uint64_t bytes_written, rt_buf *json);

#endif
