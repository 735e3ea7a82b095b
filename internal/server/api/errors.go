package api

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/zkstore"
)

// exception is a kind of refusal: a status code, and the Java class by which
// FrameworkLauncher's clients know it.
type exception struct {
	status int
	class  string
}

const (
	launcherPackage = "com.microsoft.frameworklauncher.common.exceptions."
	jacksonPackage  = "com.fasterxml.jackson."
	jaxrsPackage    = "javax.ws.rs."
)

var (
	badRequest   = exception{http.StatusBadRequest, launcherPackage + "BadRequestException"}
	malformed    = exception{http.StatusBadRequest, jacksonPackage + "core.JsonParseException"}
	wrongType    = exception{http.StatusBadRequest, jacksonPackage + "databind.JsonMappingException"}
	unknownEnum  = exception{http.StatusBadRequest, jacksonPackage + "databind.exc.InvalidFormatException"}
	wrongRequest = exception{http.StatusBadRequest, jaxrsPackage + "WebApplicationException"}
	unauthorized = exception{http.StatusUnauthorized, "java.lang.SecurityException"}
	forbidden    = exception{http.StatusForbidden, launcherPackage + "AuthorizationException"}
	notFound     = exception{http.StatusNotFound, launcherPackage + "NotFoundException"}
	noSuchFile   = exception{http.StatusNotFound, "java.io.FileNotFoundException"}
	gone         = exception{http.StatusGone, launcherPackage + "NotFoundException"}
	exists       = exception{http.StatusPreconditionFailed, jaxrsPackage + "WebApplicationException"}
	stale        = exception{http.StatusPreconditionFailed, "java.util.ConcurrentModificationException"}
	conflict     = exception{http.StatusConflict, "java.lang.IllegalStateException"}
	tooLarge     = exception{http.StatusRequestEntityTooLarge, launcherPackage + "BadRequestException"}
	throttled    = exception{http.StatusTooManyRequests, launcherPackage + "ThrottledRequestException"}
	unavailable  = exception{http.StatusServiceUnavailable, "java.io.IOException"}
)

// maxMessageBytes keeps a refusal small even when it quotes a huge request.
const maxMessageBytes = 32 << 10

func (e exception) errorf(format string, arguments ...any) *client.Error {
	return &client.Error{
		StatusCode:    e.status,
		Exception:     strings.TrimPrefix(path.Ext(e.class), "."),
		JavaClassName: e.class,
		Message:       shorten(fmt.Sprintf(format, arguments...), maxMessageBytes),
	}
}

var exceptionOfProblem = map[framework.ProblemKind]exception{
	framework.Malformed:   malformed,
	framework.WrongType:   wrongType,
	framework.UnknownEnum: unknownEnum,
	framework.Invalid:     badRequest,
}

// refusalOf gives any error its place in the API. One that no handler has
// classed is a failure of the store or the cluster.
func refusalOf(err error) *client.Error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal
	}
	if problems, ok := errors.AsType[framework.Problems](err); ok {
		return exceptionOfProblem[problems.Kind()].errorf("%v", problems)
	}
	if errors.Is(err, zkstore.ErrTooLarge) {
		return tooLarge.errorf("%v", err)
	}
	return unavailable.errorf("%v", err)
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
