# The peers for maps: Rscript maps.R MODEL FOLDER. It prints the seconds, then the estimates.
suppressPackageStartupMessages(library(Matrix))
arguments <- commandArgs(TRUE)
folder <- arguments[2]
areas <- read.csv(file.path(folder, "areas.csv"))
edges <- read.csv(file.path(folder, "edges.csv")) + 1
n <- nrow(areas)
X <- cbind(1, areas$x)
A <- sparseMatrix(pmin(edges[, 1], edges[, 2]), pmax(edges[, 1], edges[, 2]),
                  x = 1, dims = c(n, n), symmetric = TRUE)

# A profile likelihood on CHOLMOD. It is told the limit of rho, and gives no errors.
car <- function() {
  factor <- Cholesky(A, Imult = n, super = NA, LDL = FALSE)
  both <- cbind(X, areas$y)
  plain <- crossprod(both)
  lagged <- as.matrix(crossprod(both, A %*% both))
  profile <- function(rho) {
    gram <- plain - rho * lagged
    squares <- gram[3, 3] - gram[3, 1:2] %*% solve(gram[1:2, 1:2], gram[1:2, 3])
    half <- determinant(update(factor, -rho * A, 1), sqrt = TRUE)$modulus
    as.numeric(half - n / 2 * log(squares))
  }
  optimize(profile, c(0, as.numeric(arguments[3])), maximum = TRUE, tol = 1e-6)$maximum
}

# TMB's Laplace fit, with its errors. Compiling the template is not timed.
template <- "
#include <TMB.hpp>
template<class Type> Type objective_function<Type>::operator()() {
  DATA_VECTOR(y); DATA_VECTOR(expected); DATA_MATRIX(X); DATA_INTEGER(leroux);
  DATA_SPARSE_MATRIX(R); DATA_SPARSE_MATRIX(I);
  PARAMETER_VECTOR(beta); PARAMETER(logit_rho); PARAMETER(log_sd); PARAMETER_VECTOR(u);
  vector<Type> mean = expected * exp((X * beta).array() + u);
  Type total = -dpois(y, mean, true).sum(), rho = invlogit(logit_rho);
  if (leroux) {
    Eigen::SparseMatrix<Type> Q = rho * R + (1 - rho) * I;
    return total + density::SCALE(density::GMRF(Q), exp(log_sd))(u);
  }
  return total + (u * (R * u.matrix()).array()).sum() / exp(2 * log_sd) / 2 + (u.size() - 1) * log_sd;
}"
counts <- function(leroux) {
  general <- function(M) as(as(M, "generalMatrix"), "TsparseMatrix")
  data <- list(y = areas$y, expected = areas$expected, X = X, leroux = as.integer(leroux),
               R = general(Diagonal(x = rowSums(A)) - A), I = general(Diagonal(n, 1)))
  # An intrinsic field takes up the intercept, which spares TMB a dense constraint.
  fixed <- if (leroux) list() else list(logit_rho = factor(NA), beta = factor(c(NA, 1)))
  model <- TMB::MakeADFun(data, list(beta = c(0, 0), logit_rho = 0, log_sd = 0, u = numeric(n)),
                          fixed, random = "u", DLL = "counts", silent = TRUE)
  top <- nlminb(model$par, model$fn, model$gr)$par
  optimHess(top, model$fn, model$gr)
  exp(2 * top[["log_sd"]])
}
if (arguments[1] != "car") {
  source <- file.path(folder, "counts.cpp")
  if (!file.exists(source)) {
    writeLines(template, source)
    invisible(TMB::compile(source, "-O2", framework = "TMBad"))
  }
  dyn.load(TMB::dynlib(file.path(folder, "counts")))
}
work <- if (arguments[1] == "car") car else function() counts(arguments[1] == "leroux")
if (n < 10000) invisible(work())
seconds <- system.time(estimate <- work())[["elapsed"]]
cat("\n", seconds, estimate, "\n")
