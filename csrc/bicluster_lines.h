/* Sums that judge every line of one side against a block at once. This header is for csrc only. */
#ifndef GI_BICLUSTER_LINES_H
#define GI_BICLUSTER_LINES_H

#include <math.h>

#include "bicluster.h"
#include "simd.h"

/* For each line, over its observed cells x in the members across, with d = x - that member's
 * offset: their number, and the sums of d, d^2, x and x^2. */
typedef struct {
    double *count, *d, *dd, *x, *xx;
} gi_line_sums;

/* Fills five padded arrays in `room`; x and xx only `with_cells`, which must be a constant.
 * It reads the members across alone, four at a time, each along its length. */
GI_INLINE gi_line_sums gi_sum_lines(const gi_search_space *space, int axis, const double *member,
                                    const double *offset, double *room, const int with_cells)
{
    enum { TOGETHER = 4 };
    const ptrdiff_t n = gi_padded(space->lines[axis]);
    const gi_line_sums sums = {room, room + n, room + 2 * n, room + 3 * n, room + 4 * n};
    memset(room, 0, (with_cells ? 5 : 3) * n * sizeof(double));
    for (ptrdiff_t next = 0;;) {
        const double *cells[TOGETHER];
        double offsets[TOGETHER];
        int taken = 0;
        for (; next < space->lines[!axis] && taken < TOGETHER; next++) {
            cells[taken] = space->cells[!axis] + next * n, offsets[taken] = offset[next];
            taken += member[next] > 0;
        }
        if (!taken) return sums;
        for (; taken < TOGETHER; taken++) cells[taken] = cells[0], offsets[taken] = NAN;
        for (ptrdiff_t i = 0; i < n; i += VD) {
            vd count = vd_load(sums.count + i), d = vd_load(sums.d + i), dd = vd_load(sums.dd + i);
            vd x = {0}, xx = {0};
            if (with_cells) x = vd_load(sums.x + i), xx = vd_load(sums.xx + i);
            GI_UNROLL for (int k = 0; k < TOGETHER; k++) {
                vd cell = vd_load(cells[k] + i), deviation = cell - offsets[k];
                const vd_mask seen = deviation == deviation;
                cell = (vd)(seen & (vd_mask)cell), deviation = (vd)(seen & (vd_mask)deviation);
                count += (vd)(seen & (vd_mask)vd_splat(1));
                d += deviation, dd += deviation * deviation, x += cell, xx += cell * cell;
            }
            vd_store(sums.count + i, count), vd_store(sums.d + i, d), vd_store(sums.dd + i, dd);
            if (with_cells) vd_store(sums.x + i, x), vd_store(sums.xx + i, xx);
        }
    }
}

#endif
