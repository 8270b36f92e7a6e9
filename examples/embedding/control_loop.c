/* Center a rotor with the model that examples/symmetric_surrogate.py exports. In each time step, a
 * PD controller sets a target force, and one Newton step on the model finds the coil currents. */
#include <math.h>
#include <stdio.h>

#include "bearing.h"

enum { OFFSET, RIGHT, LEFT };

/* The simulated bearing. The controller uses only the exported model. */
static double compute_true_force(const double *x) {
    return 40 * (pow(tanh(x[RIGHT] / 3) / (1 - x[OFFSET]), 2) -
                 pow(tanh(x[LEFT] / 3) / (1 + x[OFFSET]), 2));
}

int main(void) {
    const double time_step = 1e-4, mass = 1;                /* in s and kg */
    const double stiffness = 40, damping = 0.4;             /* in N/mm and N s/mm */
    double x[BEARING_INPUTS] = {-0.25, 2, 2}, velocity = 0; /* in mm, A, A, and mm/s */
    for (int step = 0; step <= 600; step++) {
        const double target_force = -stiffness * x[OFFSET] - damping * velocity;
        double force, jacobian[BEARING_OUTPUTS * BEARING_INPUTS];
        bearing_predict(x, &force);
        bearing_jacobian(x, jacobian);

        /* The model is monotone by construction, so this derivative is never negative. */
        const double derivative = fmax(jacobian[RIGHT] - jacobian[LEFT], 1);
        x[RIGHT] = fmin(fmax(x[RIGHT] + (target_force - force) / derivative, 0), 4);
        x[LEFT] = 4 - x[RIGHT];

        velocity += time_step * 1000 * compute_true_force(x) / mass;
        x[OFFSET] += time_step * velocity;
        if (step % 100 == 0)
            printf("%2.0f ms: offset %+.4f\n", 1000 * time_step * step, x[OFFSET]);
    }
    return 0;
}
