/* Line charts over a run's steps, as SVG that the report's style sheet colours. */
#ifndef VULKORA_TRAIN_REPORT_CHART_H
#define VULKORA_TRAIN_REPORT_CHART_H

#include "base/buffer.h"

typedef struct {
    double step, value;
} chart_point;

typedef struct {
    const char *name; /* written into the page as it is */
    buffer points;    /* of chart_point */
    bool marked;      /* has few points, so each gets a dot */
} chart_series;

/* Add points in the order of their steps. Values that are not finite are left out. */
void chart_add_point(chart_series *series, double step, double value);

/* Appends a figure, or nothing if no series has a point. The vertical axis starts at 0. A long
 * series is drawn as the means of runs of steps. */
void chart_draw(buffer *page, const char *title, const chart_series *series, int count);

#endif
