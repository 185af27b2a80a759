/* Making a log's records durable. */
#ifndef RT_LOG_SYNC_H
#define RT_LOG_SYNC_H

#include "log/log.h"

/* Makes everything up to `cursor` durable, whoever wrote it. Free if it is known to be. */
ramet_status rt_log_sync(rt_log *log, const rt_log_cursor *cursor, ramet_error *err);

#endif
