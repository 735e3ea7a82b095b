package executor

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestEachMasterIsSentEachRecipeOnce(t *testing.T) {
	var delivery recipeDelivery
	exchange := func(recipe protocol.Recipe, master framework.Epoch) protocol.Recipe {
		sent := delivery.due(protocol.Report{Standby: protocol.StandbyReport{Recipe: recipe}})
		delivery.answered(master)
		return sent
	}
	first, second := framework.Epoch{}, framework.Epoch{MasterAttempt: 2}
	got := []protocol.Recipe{
		exchange("a", first), exchange("a", first), exchange("b", first),
		exchange("b", second), exchange("b", second), exchange("b", second),
	}
	must.Equal(t, "what is sent", got, []protocol.Recipe{"a", "", "b", "", "b", ""})
}
