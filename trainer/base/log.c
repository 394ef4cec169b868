#include "base/log.h"

#include "base/numbers.h"
#include "base/system.h"

#include <stdarg.h>
#include <stdio.h>

static const double TERMINAL_REDRAW_SECONDS = 0.1;
static const double LOG_FILE_LINE_SECONDS = 5.0;

static bool status_line_open;
static double next_progress_time;

static void print_line(const char *prefix, const char *format, va_list args, bool stays)
{
    if (status_line_open)
        fputs("\r\033[K", stderr);
    fputs(prefix, stderr);
    vfprintf(stderr, format, args);
    if (stays)
        fputc('\n', stderr);
    status_line_open = !stays;
}

void log_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("", format, args, true);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("warning: ", format, args, true);
    va_end(args);
}

void log_progress(bool last, const char *format, ...)
{
    const double now = clock_seconds();
    if (!last && now < next_progress_time)
        return;
    const bool terminal = stream_is_terminal(stderr);
    const double pause = terminal ? TERMINAL_REDRAW_SECONDS : LOG_FILE_LINE_SECONDS;
    next_progress_time = last ? 0 : now + pause;
    va_list args;
    va_start(args, format);
    print_line("", format, args, last || !terminal);
    va_end(args);
}

short_text format_bytes(size_t bytes)
{
    short_text out;
    if (bytes >= GIB)
        snprintf(out.text, sizeof out.text, "%.2f GiB", (double)bytes / GIB);
    else if (bytes >= MIB)
        snprintf(out.text, sizeof out.text, "%.1f MiB", (double)bytes / MIB);
    else
        snprintf(out.text, sizeof out.text, "%.1f KiB", (double)bytes / 1024);
    return out;
}

short_text format_duration(double seconds)
{
    short_text out;
    const int whole = seconds < 1e9 ? (int)(seconds + 0.5) : 1000000000;
    if (whole >= 3600)
        snprintf(out.text, sizeof out.text, "%dh%02dm", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        snprintf(out.text, sizeof out.text, "%dm%02ds", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%ds", whole);
    return out;
}
