#include "train/report_chart.h"

#include "base/numbers.h"

#include <math.h>

/* The drawing, and the edges of the plot within it. */
constexpr int WIDTH = 480;
constexpr int HEIGHT = 250;
constexpr int LEFT = 58;
constexpr int RIGHT = WIDTH - 24;
constexpr int TOP = 10;
constexpr int BOTTOM = HEIGHT - 38;

constexpr int MAX_TICKS = 5;
constexpr int MAX_POINTS = 400; /* about one for each pixel */
constexpr int MAX_DOTS = 60;

/* From 0 to ticks * spacing. */
typedef struct {
    double spacing;
    int ticks;
} axis;

typedef struct {
    axis steps, values;
} plot;

/* Ticks at a multiple of 1, 2 or 5 times a power of ten. */
static axis axis_reaching(double highest, double least_spacing)
{
    const double wanted = fmax(highest > 0 ? highest / MAX_TICKS : 1, least_spacing);
    const double power = pow(10, floor(log10(wanted))), digit = wanted / power;
    const double spacing = power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
    return (axis){spacing, (int)fmax(1, ceil(highest / spacing))};
}

static double x_of(const plot *self, double step)
{
    return LEFT + (RIGHT - LEFT) * (step / self->steps.spacing / self->steps.ticks);
}

static double y_of(const plot *self, double value)
{
    return BOTTOM - (BOTTOM - TOP) * (value / self->values.spacing / self->values.ticks);
}

static const chart_point *points_of(const chart_series *series, size_t *count)
{
    *count = series->points.size / sizeof(chart_point);
    return (const void *)series->points.data;
}

void chart_add_point(chart_series *series, double step, double value)
{
    if (isfinite(value))
        buffer_append(&series->points, &(chart_point){step, value}, sizeof(chart_point));
}

/* Of the points from `first`, at most `run` of them. */
static chart_point mean_of(const chart_point *points, size_t count, size_t first, size_t run)
{
    chart_point mean = {};
    const size_t taken = MIN(run, count - first);
    for (size_t i = first; i < first + taken; i++) {
        mean.step += points[i].step / (double)taken;
        mean.value += points[i].value / (double)taken;
    }
    return mean;
}

static plot plot_holding(const chart_series *series, int series_count)
{
    chart_point highest = {};
    for (int s = 0; s < series_count; s++) {
        size_t count;
        const chart_point *points = points_of(&series[s], &count);
        const size_t run = DIVIDE_UP(count, MAX_POINTS);
        for (size_t i = 0; i < count; i += run) {
            const chart_point mean = mean_of(points, count, i, run);
            highest = (chart_point){fmax(highest.step, mean.step), fmax(highest.value, mean.value)};
        }
    }
    return (plot){axis_reaching(highest.step, 1), axis_reaching(highest.value, 1e-30)};
}

static void draw_axes(buffer *page, const plot *area)
{
    for (int i = 0; i <= area->values.ticks; i++) {
        const double value = i * area->values.spacing, y = y_of(area, value);
        buffer_format(page, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
        buffer_format(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n", LEFT - 6,
                      y + 4, value);
    }
    for (int i = 0; i <= area->steps.ticks; i++) {
        const double step = i * area->steps.spacing;
        buffer_format(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.0f</text>\n",
                      x_of(area, step), BOTTOM + 17, step);
    }
    buffer_format(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n",
                  (LEFT + RIGHT) / 2, HEIGHT - 4);
}

static void draw_series(buffer *page, const plot *area, const chart_series *series, int colour)
{
    size_t count;
    const chart_point *points = points_of(series, &count);
    const size_t run = DIVIDE_UP(count, MAX_POINTS);
    buffer_format(page, "<g class=\"series%d\"><polyline points=\"", colour);
    for (size_t i = 0; i < count; i += run) {
        const chart_point mean = mean_of(points, count, i, run);
        buffer_format(page, "%.1f,%.1f ", x_of(area, mean.step), y_of(area, mean.value));
    }
    buffer_append_text(page, "\"/>\n");
    const bool dotted = count == 1 || (series->marked && count <= MAX_DOTS);
    for (size_t i = 0; dotted && i < count; i++)
        buffer_format(page,
                      "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>step %.0f: %.4g</title>"
                      "</circle>\n",
                      x_of(area, points[i].step), y_of(area, points[i].value), points[i].step,
                      points[i].value);
    buffer_append_text(page, "</g>\n");
}

void chart_draw(buffer *page, const char *title, const chart_series *series, int count)
{
    int drawn = 0;
    for (int s = 0; s < count; s++) {
        drawn += series[s].points.size > 0;
        page->failed |= series[s].points.failed;
    }
    if (drawn == 0)
        return;
    buffer_format(page, "<figure><figcaption>%s", title);
    for (int s = 0; s < count; s++)
        if (series[s].name && series[s].points.size > 0)
            buffer_format(page, " <span class=\"series%d\">%s</span>", s, series[s].name);
    buffer_format(page,
                  "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s by "
                  "step\">\n",
                  WIDTH, HEIGHT, title);
    const plot area = plot_holding(series, count);
    draw_axes(page, &area);
    for (int s = 0; s < count; s++)
        draw_series(page, &area, &series[s], s);
    buffer_append_text(page, "</svg></figure>\n");
}
