// The names that FIX gives to the tags of sessions, orders, executions and market data.

/**
 * @param {string} list Such as `1=Buy 2=Sell`.
 * @returns {Map<string, string>}
 */
function names(list) {
  return new Map(list.trim().split(/\s+/).map((pair) => /** @type {[string, string]} */ (pair.split("="))));
}

export const TAGS = names(`
  1=Account 6=AvgPx 7=BeginSeqNo 8=BeginString 9=BodyLength 10=CheckSum 11=ClOrdID 12=Commission 13=CommType
  14=CumQty 15=Currency 16=EndSeqNo 17=ExecID 18=ExecInst 19=ExecRefID 20=ExecTransType 21=HandlInst
  22=SecurityIDSource 29=LastCapacity 30=LastMkt 31=LastPx 32=LastQty 34=MsgSeqNum 35=MsgType 36=NewSeqNo
  37=OrderID 38=OrderQty 39=OrdStatus 40=OrdType 41=OrigClOrdID 43=PossDupFlag 44=Price 45=RefSeqNum
  48=SecurityID 49=SenderCompID 50=SenderSubID 52=SendingTime 54=Side 55=Symbol 56=TargetCompID 57=TargetSubID
  58=Text 59=TimeInForce 60=TransactTime 63=SettlType 64=SettlDate 65=SymbolSfx 70=AllocID 75=TradeDate
  76=ExecBroker 77=PositionEffect 78=NoAllocs 79=AllocAccount 80=AllocQty 89=Signature 90=SecureDataLen
  91=SecureData 93=SignatureLength 95=RawDataLength 96=RawData 97=PossResend 98=EncryptMethod 99=StopPx
  100=ExDestination 102=CxlRejReason 103=OrdRejReason 107=SecurityDesc 108=HeartBtInt 109=ClientID 110=MinQty
  111=MaxFloor 112=TestReqID 114=LocateReqd 115=OnBehalfOfCompID 117=QuoteID 120=SettlCurrency
  122=OrigSendingTime 123=GapFillFlag 126=ExpireTime 128=DeliverToCompID 131=QuoteReqID 132=BidPx 133=OfferPx
  134=BidSize 135=OfferSize 141=ResetSeqNumFlag 146=NoRelatedSym 150=ExecType 151=LeavesQty 167=SecurityType
  198=SecondaryOrderID 200=MaturityMonthYear 201=PutOrCall 202=StrikePrice 207=SecurityExchange 212=XmlDataLen
  213=XmlData 262=MDReqID 263=SubscriptionRequestType 264=MarketDepth 268=NoMDEntries 269=MDEntryType
  270=MDEntryPx 271=MDEntrySize 272=MDEntryDate 273=MDEntryTime 278=MDEntryID 279=MDUpdateAction
  336=TradingSessionID 354=EncodedTextLen 355=EncodedText 371=RefTagID 372=RefMsgType 373=SessionRejectReason
  380=BusinessRejectReason 381=GrossTradeAmt 432=ExpireDate 434=CxlRejResponseTo 447=PartyIDSource 448=PartyID
  452=PartyRole 453=NoPartyIDs 461=CFICode 526=SecondaryClOrdID 527=SecondaryExecID 528=OrderCapacity
  541=MaturityDate 553=Username 554=Password 555=NoLegs 571=TradeReportID 600=LegSymbol 851=LastLiquidityInd
  880=TrdMatchID 1003=TradeID 1128=ApplVerID 1137=DefaultApplVerID`);

const ORDER_STATES = `0=New 1=PartiallyFilled 2=Filled 3=DoneForDay 4=Canceled 5=Replaced 6=PendingCancel
  7=Stopped 8=Rejected 9=Suspended A=PendingNew B=Calculated C=Expired E=PendingReplace`;

/** What the values of some tags stand for. */
export const VALUES = new Map([
  ["35", names(`0=Heartbeat 1=TestRequest 2=ResendRequest 3=Reject 4=SequenceReset 5=Logout 6=IOI
    8=ExecutionReport 9=OrderCancelReject A=Logon B=News D=NewOrderSingle E=NewOrderList F=OrderCancelRequest
    G=OrderCancelReplaceRequest H=OrderStatusRequest J=AllocationInstruction R=QuoteRequest S=Quote
    V=MarketDataRequest W=MarketDataSnapshotFullRefresh X=MarketDataIncrementalRefresh d=SecurityDefinition
    j=BusinessMessageReject AB=NewOrderMultileg AE=TradeCaptureReport`)],
  ["39", names(`${ORDER_STATES} D=AcceptedForBidding`)],
  ["40", names("1=Market 2=Limit 3=Stop 4=StopLimit 5=MarketOnClose B=LimitOnClose D=PreviouslyQuoted P=Pegged")],
  ["54", names("1=Buy 2=Sell 3=BuyMinus 4=SellPlus 5=SellShort 6=SellShortExempt 7=Undisclosed 8=Cross")],
  ["59", names(`0=Day 1=GoodTillCancel 2=AtTheOpening 3=ImmediateOrCancel 4=FillOrKill 5=GoodTillCrossing
    6=GoodTillDate 7=AtTheClose`)],
  ["150", names(`${ORDER_STATES} D=Restated F=Trade G=TradeCorrect H=TradeCancel I=OrderStatus`)],
  ["201", names("0=Put 1=Call")],
  ["269", names("0=Bid 1=Offer 2=Trade 3=IndexValue 4=OpeningPrice 5=ClosingPrice 6=SettlementPrice")],
  ["279", names("0=New 1=Change 2=Delete")],
]);

/** From the tag of a length to the tag of the data that it measures. */
export const DATA_AFTER_LENGTH = names(`90=91 93=89 95=96 212=213 348=349 350=351 352=353 354=355 356=357 358=359
  360=361 362=363 364=365 445=446 618=619 621=622`);
